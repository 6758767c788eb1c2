"""Joining the mesh and leaving it. Every node announces itself, and then each is told what the others said."""

from __future__ import annotations

import contextlib
import shlex
from typing import Any

from ..._core import systemd, units
from ..._core.clock import wait_until
from ..._core.enforcement import Enforcement, Refused
from ..._core.guard.transaction import Guarded, guarded
from ..._core.programs import install_program, remove_program
from ..._core.text import some
from . import addresses, keeper, kernel, keys, links, obstacles, peers, state

ROLE = "cluster_encryption"
JOIN = "join the mesh"
CHECKS = ["mesh.in_force"]
UNIT_FILE = f"{units.FOLDER}/{state.UNIT}"


def _locked(run: Enforcement) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if run.check_mode else state.locked(run.host)


def _sync(run: Enforcement) -> None:
    if state.is_on(run.host):
        mesh = state.load(run.host)
        for part in kernel.stale_parts(run.host, mesh) if run.check_mode else kernel.sync(run.host):
            run.change(f"set {part}")


def leave(run: Enforcement) -> dict[str, Any]:
    host = run.host
    if state.is_on(host) and not run.may_disrupt("leave the mesh", CHECKS):
        return {"is_leaving": True}
    was_started = state.is_on(host) or host.exists(UNIT_FILE)
    units.uninstall(run, [state.UNIT], [])
    if was_started and run.change("turn the mesh off"):
        with state.locked(host):
            kernel.turn_off(host)
    units.uninstall(run, [], [state.FOLDER])
    run.remove(state.RULES)
    remove_program(run, state.PROGRAM)
    return {"has_left": True}


def _announce(run: Enforcement, settings: dict[str, Any]) -> dict[str, Any]:
    host = run.host
    # Before any install, as far as the host's own programs can tell.
    if host.which("ip"):
        found = addresses.read(host)
        faults = [*obstacles.to_addresses(found, settings)]
        faults += [] if state.is_on(host) else obstacles.to_starting(host, found, settings)
        if faults:
            raise Refused(" ".join(faults))
    if missing := [program for program in ("wg", "nft", "ip") if not host.which(program)]:
        # A dry run ends here, and gpusec_drain goes by what it defers.
        if run.ask_for(missing, CHECKS) and run.check_mode:
            run.may_disrupt(JOIN, CHECKS)
        return {}
    with _locked(run):
        if not run.check_mode:
            _sync(run)
        return {"card": keys.current_card(run, found, settings), "is_on": state.is_on(host)}


def _plan(run: Enforcement, settings: dict[str, Any]) -> None:
    mesh, members = state.load(run.host), settings["members"]
    planned, refused = peers.merged(mesh, members, settings["said"])
    if refused:
        run.note("warning", "link the nodes", f"{some(refused)} claims another node's address or key")
    if unheard := [name for name in members if name not in (*refused, *settings["said"]) and name not in planned]:
        run.note("warning", "link the nodes", f"traffic with {some(unheard)} is in the clear until a run reaches both")
    plan = state.Plan(name=settings["name"], clear_ports=settings["clear_ports"], peers=planned)
    run.write(state.PLAN, state.render(plan), 0o600, show=False)


def _start(guard: Guarded) -> None:
    run, host = guard.run, guard.host
    link = host.path(systemd.boot_link(state.UNIT))
    off = f"systemctl stop {state.UNIT}; {state.PROGRAM} off"
    guard.put(UNIT_FILE)
    guard.command(["ln", "-sfn", f"../{state.UNIT}", link], shlex.join(["rm", "-f", link]), f"enable {state.UNIT}")
    guard.write(state.LINKS, state.render({}), 0o600, show=False)
    guard.command([state.PROGRAM, "sync"], off, "turn the mesh on")
    run.run(["systemctl", "start", state.UNIT])


def _keep_running(run: Enforcement, has_new_program: bool) -> None:
    units.install(run, state.UNIT, CHECKS)
    if has_new_program or not systemd.is_active(run.host, state.UNIT):
        run.run(["systemctl", "restart", state.UNIT])


def _link(guard: Guarded, settings: dict[str, Any]) -> None:
    run, host = guard.run, guard.host
    install_program(run, state.PROGRAM, keeper)
    has_new_program = bool(run.changes)
    with _locked(run):
        run.put(state.RULES)
        _plan(run, settings)
        _sync(run)
    if state.is_on(host):
        _keep_running(run, has_new_program)
    elif run.may_disrupt(JOIN, CHECKS):
        _start(guard)
    if not settings["is_leaving"]:
        run.record_deferred(ROLE)


def _settle(run: Enforcement, settings: dict[str, Any]) -> None:
    """Once every node has its plan. The audit that ends the run should see the outcome."""

    def waiting() -> list[str]:
        return sorted(links.offers(state.load(run.host)).keys() & settings["expected"])

    with state.locked(run.host):
        if settings["said"]:
            _plan(run, settings)
        _sync(run)
    if not wait_until(lambda: not waiting(), 20, 0.5):
        ports = f"{settings['port']} and {settings['port'] + 1}"
        run.note("warning", "link the nodes", f"{some(waiting())} made no handshake: let UDP ports {ports} through")


def take(run: Enforcement, settings: dict[str, Any]) -> dict[str, Any]:
    step = settings["stage"]
    if step == "link":
        return {**guarded(_link)(run, settings), "is_on": state.is_on(run.host)}
    if step == "settle":
        _settle(run, settings)
        return {}
    if settings["only_links"] and not state.is_on(run.host):
        return {"word": {"has_left": True} if step == "leave" else {}}
    word = leave(run) if step == "leave" else _announce(run, settings)
    if "card" not in word and not run.to_install:
        run.record_deferred(ROLE)
    return {"word": word}
