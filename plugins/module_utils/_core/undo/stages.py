"""The calls of the playbook `undo`: the plan, each role in turn, and the finish. Any of them can be repeated."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Mapping
from typing import Any

from .. import deferred, systemd, units
from ..enforcement import Enforcement, Refused
from ..guard import paths as guard_paths
from ..guard.transaction import Guarded, guarded, once_settled
from ..host import Host
from ..programs import LIBRARY
from ..ssh.paths import FOLDER as SSH_FOLDER
from ..ssh.reloading import ManagedSshd
from ..state import incident, upgrade
from ..text import pairs
from . import originals, ways_in
from .undoing import BEGUN, Role, Undoing, Waits, found

Roles = Mapping[str, Role]
# They go if they are empty.
OWN_FOLDERS = ("/etc/gpusec", SSH_FOLDER, LIBRARY, deferred.FOLDER, originals.FOLDER)
# The site's units that get a drop-in of ours.
EXTENDED_UNITS = ("docker.service", "nftables.service")


def _present(host: Host, roles: Roles) -> list[str]:
    return [
        name
        for name, role in roles.items()
        if found(host, [*role.own, originals.record_path(name), *[deferred.record_path(name)] * (not role.never)])
    ]


def _dependants(host: Host, roles: Roles, name: str, gone: Collection[str]) -> list[str]:
    return [other for other, role in roles.items() if other not in gone and found(host, role.needs.get(name, ()))]


def _refuse_if_in_other_hands(host: Host) -> None:
    if host.exists(incident.PATH):
        raise Refused(f"Nothing is undone while {incident.CONTAINED}. Release it with the playbook incident first.")
    if (state := upgrade.read(host)) and state["run"] and not state["cause"]:
        raise Refused(
            f"A run of {state['playbook']} has drained this host, and {upgrade.UNFINISHED}. Finish that first."
        )


def _plan(run: Enforcement, roles: Roles, request: Mapping[str, Any]) -> dict[str, Any]:
    host, named, present = run.host, request["roles"], _present(run.host, roles)
    if named:
        _refuse_if_in_other_hands(host)
    needed = {name: others for name in named if (others := _dependants(host, roles, name, named))}
    if needed:
        whole = list(named)
        for name in whole:
            whole += _dependants(host, roles, name, whole)
        raise Refused(
            " ".join(f"{name} is needed by {', '.join(others)}." for name, others in needed.items())
            + f" Undo them together: -e gpusec_undo={','.join(sorted(whole, key=list(roles).index))}"
        )
    due = [name for name in named if (name in present or roles[name].may_be_unseen) and not roles[name].never]
    for name in due:
        originals.read(host, name)
    if not request["accepts_shut_out"]:
        ways_in.foresee(run, due)
    if "ssh_mfa" in due and (sshd := ManagedSshd(host)).is_present() and (obstacle := sshd.why_not_to_reload()):
        raise Refused(obstacle)
    return {"present": present, "due": due}


def _take_off(undo: Undoing, roles: Roles) -> bool:
    """Say whether the role's files are gone."""
    run, host, role = undo.run, undo.host, roles[undo.role]
    if others := _dependants(host, roles, undo.role, undo.request["gone"]):
        run.defer("the whole role", f"it is needed by {', '.join(others)}")
        return False
    # Once its own files are gone, this is how a later run knows that there is more to do.
    if not run.check_mode and not undo.was_begun and undo.role in _present(host, roles):
        originals.store(host, undo.role, {**undo.changes, BEGUN: {}})
    try:
        role.hook(undo)
    except Waits:
        return False
    undo.put_files_back()
    undo.remove(role.own)
    # `upgrade` would take those steps, and so apply the role again.
    run.remove(deferred.record_path(undo.role))
    return True


def _role(run: Enforcement, roles: Roles, request: dict[str, Any]) -> dict[str, Any]:
    _refuse_if_in_other_hands(run.host)
    undo = Undoing(run, request["role"], request)
    if not roles[undo.role].is_guarded:
        return {"is_gone": _take_off(undo, roles)}

    def under_guard(guard: Guarded, _request: Any) -> None:
        undo.guard = guard
        guard.results["is_gone"] = _take_off(undo, roles)

    return guarded(under_guard)(run, request)


def _remove_guard(run: Enforcement) -> None:
    """Each guarded change installs it anew."""
    if run.host.exists(guard_paths.BOOT_UNIT_FILE):
        with contextlib.nullcontext() if run.check_mode else once_settled(run):
            run.remove(guard_paths.BOOT_LINK)
            run.remove(guard_paths.BOOT_UNIT_FILE)


def _remove_empty_folders(host: Host) -> None:
    made = originals.read(host, originals.MADE_FOLDERS).get(originals.FILE, {})
    own = [folder for top in OWN_FOLDERS for folder, _folders, _files in os.walk(host.path(top))]
    for folder in sorted([*map(host.path, made), *own], reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
    left = {folder: steps for folder, steps in made.items() if host.exists(folder)}
    if left and left != made:
        originals.store(host, originals.MADE_FOLDERS, {originals.FILE: left})
    elif made and not left:
        os.unlink(host.path(originals.record_path(originals.MADE_FOLDERS)))
        with contextlib.suppress(OSError):
            os.rmdir(host.path(originals.FOLDER))


def _forget_units(run: Enforcement) -> None:
    host, properties = run.host, "--property=Id,ActiveState,Transient,DropInPaths"
    listed = host.output(["systemctl", "list-units", "--all", "--plain", "--no-legend", "--full", "gpusec-*"])
    names = [line.split()[0] for line in listed.splitlines()]
    said = host.output(["systemctl", "show", properties, "--", *names, *EXTENDED_UNITS])
    shown = [pairs(each, "=") for each in said.split("\n\n")]
    removed = [
        each
        for each in shown
        if each["Id"] in names and each["Transient"] == "no" and not host.exists(f"{units.FOLDER}/{each['Id']}")
    ]
    for unit in (each["Id"] for each in removed if each["ActiveState"] == "failed"):
        run.run(["systemctl", "reset-failed", unit])
    drop_ins = [path for each in shown for path in each.get("DropInPaths", "").split() if originals.is_own(path)]
    is_stale = removed or not all(map(host.exists, drop_ins))
    # Nothing depends on it, so it waits for a host with no work at all.
    if is_stale and run.may_disrupt("reload systemd, which still lists the stopped units"):
        run.run(["systemctl", "daemon-reload"])


def _finish(run: Enforcement, roles: Roles, request: Mapping[str, Any]) -> dict[str, Any]:
    """Only now do the originals go, since the guard could have put a role back."""
    host = run.host
    for name in request["done"]:
        run.remove(originals.record_path(name))
    left = [name for name in _present(host, roles) if name not in request["done"]]
    if not any(roles[name].is_guarded for name in left):
        _remove_guard(run)
    if not run.check_mode:
        _remove_empty_folders(host)
    if systemd.is_running(host):
        _forget_units(run)
    return {}


def take(run: Enforcement, roles: Roles, request: dict[str, Any]) -> dict[str, Any]:
    return {"plan": _plan, "role": _role, "finish": _finish}[request["stage"]](run, roles, request)
