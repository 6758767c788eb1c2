"""The part of offboarding that cannot be undone: ending logins, and stopping what would start by itself."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import time
from typing import Any

from ..._core.access.accounts import Account, look_up
from ..._core.access.presence import AT_JOBS, CRONTABS, SSH_PROGRAMS
from ..._core.clock import wait_until
from ..._core.deferred import STATE_FOLDER
from ..._core.enforcement import Enforcement
from ..._core.files import make_folder
from ..._core.host import Host
from ..._core.processes import Process, list_processes
from ..._core.sockets import tcp_sockets
from ..._core.text import is_within, some
from . import slurm_jobs

SESSION_MANAGERS = ("systemd", "(sd-pam)")


def _peers(host: Host) -> dict[str, str]:
    """The far end of each TCP socket, by the name that /proc gives the socket."""
    return {f"socket:[{each.inode}]": each.peer for each in tcp_sockets(host)}


def _is_from(process: Process, peers: dict[str, str], networks: list[str]) -> bool:
    addresses = [peers[name] for name in process.open_files() if name in peers]
    return bool(addresses) and all(is_within(address, networks) for address in addresses)


def _logins(host: Host, account: Account, spared_networks: list[str]) -> list[Process]:
    """The processes that carry an account's SSH connections, and its shells at a console."""
    processes = {process.pid: process for process in list_processes(host)}
    peers = _peers(host) if spared_networks else {}
    logins = []
    for process in processes.values():
        parent = processes.get(process.parent)
        if (
            not parent
            or parent.name not in (*SSH_PROGRAMS, "login")
            or parent.uid() != 0
            or process.uid() != account.uid
        ):
            continue
        if parent.name == "login":
            logins.append(process)
        elif process.name in SSH_PROGRAMS and not _is_from(parent, peers, spared_networks):
            logins += [parent, process]
    return [process for process in logins if not process.container()]


def end_logins(run: Enforcement, account: Account, spared_networks: list[str]) -> None:
    # Root's connections include this one.
    logins = _logins(run.host, account, spared_networks) if account.uid else []
    if logins and run.change(f"end the logins of {account.name}"):
        for process in logins:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)


def _set_schedules_aside(run: Enforcement, account: Account, has_jobs: bool) -> None:
    host = run.host
    # Without lingering, logind stops the user's services and rootless containers.
    files = [f"{folder}/{account.name}" for folder in (*CRONTABS, *["/var/lib/systemd/linger"] * (not has_jobs))]
    for folder in AT_JOBS:
        jobs = {
            f"{folder}/{name}": host.stat(f"{folder}/{name}")
            for name in host.names(folder) or ()
            if not name.startswith(".")
        }
        files += [path for path, info in jobs.items() if info and info.st_uid == account.uid]
    kept = f"{STATE_FOLDER}/offboarded/{account.name}-{time.strftime('%Y%m%d-%H%M%S')}"
    for path in files:
        if os.path.isfile(host.path(path)) and run.change(f"move {path} to {kept}"):
            make_folder(host.path(kept), 0o700)
            shutil.move(host.path(path), host.path(f"{kept}/{path.strip('/').replace('/', '-')}"))


def _still_running(host: Host, account: Account) -> list[Process]:
    return [each for each in list_processes(host) if each.uid() == account.uid and each.name not in SESSION_MANAGERS]


def _see_off(run: Enforcement, name: str, account: Account | None) -> dict[str, Any]:
    """The jobs come after the logins, from which more could be submitted."""
    left = []
    jobs = slurm_jobs.cancel(run, name, account.uid if account else None)
    if account:
        # Long enough for a hang-up to end the shells, and for a cancelled job to end.
        wait_until(lambda: not _still_running(run.host, account), 5 if jobs else 1)
        left = [f"{each.name} ({each.pid})" for each in _still_running(run.host, account)]
        _set_schedules_aside(run, account, has_jobs=bool(left))
    if left:
        why = f"their processes outside Slurm are not killed: {some(left, 8)}. Run this again when those have ended"
        run.note("warning", f"offboard {name}", why)
    return {"cancelled_jobs": jobs, "processes_left": left, "has_slurm": bool(run.host.which("squeue"))}


def apply(run: Enforcement, params: dict[str, Any]) -> dict[str, Any]:
    # A directory that has dropped an account no longer says which uid it had.
    accounts = {
        name: look_up(name) or (params["uid"] and Account(name, params["uid"], -1, "", "")) or None
        for name in params["accounts"]
    }
    for account in filter(None, accounts.values()):
        end_logins(run, account, params["spared_networks"])
    return _see_off(run, *next(iter(accounts.items()))) if params["is_leaving"] else {}
