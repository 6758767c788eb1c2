"""What a tenant leaves in the kernel: processes, and System V IPC objects."""

from __future__ import annotations

import signal
from collections.abc import Sequence

from ..access.accounts import look_up
from ..enforcement import Enforcement, Refused
from ..host import Host
from ..incident.freezer import settles, signal_each
from ..incident.work import Work, is_system_account
from ..processes import Process, user_name
from ..text import some

# By the file in /proc/sysvipc: its column of ids, and ipcrm's option.
IPC = {"shm": ("shmid", "-m"), "sem": ("semid", "-s"), "msg": ("msqid", "-q")}


def kept_uids(host: Host, kept_users: Sequence[str]) -> set[int | None]:
    """With the account that Ansible connects as."""
    work = Work(host)
    return {*(each.uid for each in map(look_up, kept_users) if each), *(work.processes[pid].uid() for pid in work.own)}


def is_tenant(uid: int | None, kept: set[int | None]) -> bool:
    return uid is not None and not is_system_account(uid) and uid not in kept


def processes(host: Host, kept: set[int | None]) -> list[Process]:
    """On an idle host, any container is one that gpusec_busy_ignore names."""
    return [each for each in Work(host).processes.values() if is_tenant(each.uid(), kept) and not each.container()]


def describe(found: list[Process]) -> str:
    return some([f"{each.name} ({each.pid}, {user_name(each.uid())})" for each in found], 8)


def end_processes(run: Enforcement, kept: set[int | None], may_kill: bool) -> str:
    found = describe(processes(run.host, kept))
    if found and not may_kill:
        raise Refused(f"{found} started meanwhile.")

    def are_gone() -> bool:
        left = processes(run.host, kept)
        signal_each([each.pid for each in left], signal.SIGKILL)
        return not left

    if found and run.change(f"kill {found}") and not settles(are_gone):
        raise Refused(f"These outlive SIGKILL, or are started again: {describe(processes(run.host, kept))}.")
    return f"killed {found}" if found else "none of a tenant's was left"


def clear_ipc(run: Enforcement, kept: set[int | None]) -> str:
    """A segment that nothing has attached goes whoever owns it: a container's root leaves them too."""
    doomed = []
    for kind, (column, option) in IPC.items():
        head, *rows = [line.split() for line in (run.host.read(f"/proc/sysvipc/{kind}") or "\n").splitlines()]
        for row in (dict(zip(head, each)) for each in rows):
            if row["nattch"] == "0" if kind == "shm" else is_tenant(int(row["cuid"]), kept):
                doomed.append((option, row[column]))
    if doomed and run.change(f"remove {len(doomed)} System V IPC objects"):
        for start in range(0, len(doomed), 1000):
            run.host.output(["ipcrm", *(word for each in doomed[start : start + 1000] for word in each)])
    return f"removed {len(doomed)} System V IPC objects"
