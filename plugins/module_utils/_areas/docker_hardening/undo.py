"""Giving dockerd its earlier settings. If that takes a restart, nothing is written until the host is idle."""

from __future__ import annotations

from typing import Any

from ..._core import systemd
from ..._core.docker import stopped, toolkit
from ..._core.docker.daemon import LOADED_COPY, UNIT, Daemon, parse_config
from ..._core.docker.flags import open_tcp_hosts, parse_flags
from ..._core.enforcement import Refused
from ..._core.text import some
from ..._core.undo.originals import FILE
from ..._core.undo.undoing import Role, Undoing, Waits
from . import enforce, plan, remote, restart

DROP_INS = (restart.DROP_IN, remote.DROP_IN)
RESTART = "restart dockerd with its earlier settings"
# What the role sets under either profile with no input of the site's.
USUAL = {
    "icc": False,
    "userland-proxy": False,
    "live-restore": True,
    "no-new-privileges": True,
    "userns-remap": "default",
}


def _vet_open_ports(
    undo: Undoing, daemon: Daemon, path: str, options: dict[str, Any], flags: dict[str, Any]
) -> list[str]:
    """Those that open again. Without our `tlsverify`, an address that the site has added since would be open to anyone."""
    originals = [
        parse_config((before or {}).get("text"), path) for before, _after in undo.changes.get(FILE, {}).get(path, ())
    ]
    known = {port for each in (*originals, {}) for port in open_tcp_hosts({**each, **flags})}
    opened = [port for port in open_tcp_hosts(options) if port not in open_tcp_hosts(daemon.configured())]
    if new := [port for port in opened if port not in known]:
        raise Refused(f"Without the role, {some(new)} would make anyone root. Take it out of `hosts` in {path} first.")
    return opened


def _must_restart(undo: Undoing, daemon: Daemon, options: dict[str, Any]) -> bool:
    """Raises Waits if it must, and may not."""
    run = undo.run
    if not daemon.process:
        if any(map(undo.host.exists, DROP_INS)) and not run.may_disrupt("give dockerd its earlier command"):
            raise Waits
        return False
    if daemon.loaded() == options:
        return False
    is_remapped = daemon.in_force["userns-remap"]
    moves_root = is_remapped != bool(options.get("userns-remap"))
    if not daemon.command or not systemd.is_active(undo.host, UNIT):
        run.note("warning", RESTART, f"{UNIT} did not start this dockerd, so restart it yourself")
        return False
    if moved := enforce.would_move_data(daemon, options):
        run.defer(
            RESTART, f"the site has changed {moved}, and a restart would hide the containers: restart it yourself"
        )
    elif run.may_disrupt(RESTART):
        if (moves_root or daemon.in_force["icc"] != options.get("icc", True)) and daemon.api.get("/containers/json"):
            run.defer(RESTART, "icc and user namespaces cannot change under the running containers: stop them first")
        elif enforce.holds_stopped(run, []):
            if moves_root and is_remapped:
                where = daemon.api.get("/info")["DockerRootDir"]
                undo.stays(where, "it has the images and volumes from under userns-remap, which Docker no longer shows")
            return True
    raise Waits


def _undo_daemon(undo: Undoing, daemon: Daemon) -> None:
    run, host, path = undo.run, undo.host, undo.host.real_path(daemon.config_path)
    now, state = parse_config(daemon.config_text, path), undo.earlier_file(path, is_json=True)
    wanted = parse_config(state["text"] if state else None, path)
    if state and wanted.get("tlscacert") == remote.CLIENTS:
        wanted = remote.RemoteApi(run, daemon, wanted, {}).site
        state = {**state, "text": restart.render(wanted)}
    command = systemd.command_on_disk(host, UNIT, without=DROP_INS)
    has_drop_ins = any(map(host.exists, DROP_INS))
    flags = parse_flags(command.expanded[1:]) if command and has_drop_ins else daemon.next_flags
    options = {**wanted, **flags}
    # A run that was cut off may have written the files, and not restarted.
    if wanted != now or has_drop_ins or (undo.was_begun and host.exists(LOADED_COPY)):
        plan.refuse_existing_clashes(wanted, flags, path, command.source if command else UNIT)
        opened = _vet_open_ports(undo, daemon, path, options, flags)
        restart.validate(daemon, wanted)
        must_restart, loaded_text = _must_restart(undo, daemon, options), daemon.loaded_text()
        fallback, remote_drop_in = (
            (daemon.config_text or "") if loaded_text is None else loaded_text,
            host.read(remote.DROP_IN),
        )
        if opened:
            run.note("warning", f"open {some(opened)} again", "as before the role, anyone who reaches it is root")
        if must_restart:
            restart.remember_loaded(run, daemon, fallback)
        enforce.show_changes(run, path, now, wanted)
        undo.put_file(path, state, show=False)
        undo.remove(DROP_INS)
        if must_restart:
            restart.restart(run, Daemon(host), fallback, remote_drop_in)
        elif has_drop_ins and not daemon.process and systemd.is_running(host):
            run.run(["systemctl", "daemon-reload"])
    if unexplained := [key for key, value in USUAL.items() if wanted.get(key) == value]:
        undo.stays(f"{some(unexplained)} in {path}", "no earlier value is on record. Release 0.1.0 kept none")


def _undo(undo: Undoing) -> None:
    run, host = undo.run, undo.host
    stopped.give_policies_back(run)
    if host.which("dockerd"):
        try:
            _undo_daemon(undo, Daemon(host))
        finally:
            if not run.check_mode:
                stopped.give_policies_back(run)
    is_on_record = host.real_path(toolkit.CONFIG) in undo.names(FILE)
    if not is_on_record and (toolkit.read(host) or {}).get(toolkit.VISIBLE_DEVICES) is False:
        undo.stays(f"the settings in {toolkit.CONFIG}", "no earlier value is on record. Release 0.1.0 kept none")


ROLE = Role(
    (*DROP_INS, remote.CLIENTS, enforce.RUN_ROCM, LOADED_COPY),
    _undo,
    needs={"gpusec_tls": [remote.CLIENTS]},
    may_be_unseen=True,
)
