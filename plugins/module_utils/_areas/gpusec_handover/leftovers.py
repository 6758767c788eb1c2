"""What a tenant leaves in the kernel: processes, and System V IPC objects."""

from __future__ import annotations

import re
import signal
from collections.abc import Sequence

from ..._core.access.accounts import look_up
from ..._core.clock import wait_until
from ..._core.enforcement import Enforcement, Refused
from ..._core.freezing.freezer import SETTLE_SECONDS, signal_each
from ..._core.freezing.work import Work
from ..._core.host import Host
from ..._core.processes import FIRST_USER_ID, Process, is_person, is_system_account, user_name
from ..._core.text import some

# By the file in /proc/sysvipc: its column of ids, and ipcrm's option.
IPC = {"shm": ("shmid", "-m"), "sem": ("semid", "-s"), "msg": ("msqid", "-q")}


def kept_uids(host: Host, kept_users: Sequence[str]) -> set[int | None]:
    """With the account that Ansible connects as."""
    work = Work(host)
    return {*(each.uid for each in map(look_up, kept_users) if each), *(work.processes[pid].uid() for pid in work.own)}


def service_of(process: Process) -> str | None:
    """A transient unit does not count: it could not be started again."""
    unit = re.search(r"(?m):/system\.slice/([^/\n]+\.service)$", process.host.read(f"/proc/{process.pid}/cgroup") or "")
    return unit[1] if unit and not process.host.exists(f"/run/systemd/transient/{unit[1]}") else None


def _is_a_services_own(work: Work, process: Process) -> bool:
    """Its account cannot log in, or systemd started the service under that account."""
    account = look_up(user_name(process.uid()))
    is_started_so = any(each.parent == 1 and each.uid() == process.uid() for each in work.lineage(process))
    return bool(service_of(process)) and (is_started_so or bool(account and not account.has_shell))


def _sort(host: Host, kept: set[int | None]) -> tuple[list[Process], list[Process]]:
    """Tenants' processes, and services under a user's number. On an idle host, gpusec_busy_ignore names any container."""
    work, tenants, daemons = Work(host), [], []
    for each in work.processes.values():
        uid = each.uid()
        if uid is None or uid < FIRST_USER_ID or uid in kept or each.container():
            continue
        is_in_a_session = ":/user.slice/" in (host.read(f"/proc/{each.pid}/cgroup") or "")
        if is_in_a_session or work.job(each) or work.login_uid(each) == uid:
            tenants.append(each)
        elif _is_a_services_own(work, each):
            daemons += [each] * (not is_system_account(uid))
        elif is_person(uid):
            tenants.append(each)
    return tenants, daemons


def processes(host: Host, kept: set[int | None]) -> list[Process]:
    """The tenants'. It refuses what may be a daemon, which must not be killed."""
    tenants, daemons = _sort(host, kept)
    if daemons:
        raise Refused(
            f"{describe(daemons)} runs in a service, under a user's number. "
            "Stop it if it is a tenant's, or else name its account in gpusec_handover_keep_users."
        )
    return tenants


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

    # In quick rounds, to catch what forks.
    if found and run.change(f"kill {found}") and not wait_until(are_gone, SETTLE_SECONDS, longest_pause=0.05):
        raise Refused(f"These outlive SIGKILL, or are started again: {describe(processes(run.host, kept))}.")
    return f"killed {found}" if found else "none of a tenant's was left"


def clear_ipc(run: Enforcement, kept: set[int | None]) -> str:
    """A segment that nothing has attached goes whoever owns it: a container's root leaves them too."""
    doomed = []
    for kind, (column, option) in IPC.items():
        head, *rows = [line.split() for line in (run.host.read(f"/proc/sysvipc/{kind}") or "\n").splitlines()]
        for row in (dict(zip(head, each)) for each in rows):
            uid = int(row["cuid"])
            if row["nattch"] == "0" if kind == "shm" else uid not in kept and is_person(uid):
                doomed.append((option, row[column]))
    if doomed and run.change(f"remove {len(doomed)} System V IPC objects"):
        for start in range(0, len(doomed), 1000):
            run.host.output(["ipcrm", *(word for each in doomed[start : start + 1000] for word in each)])
    return f"removed {len(doomed)} System V IPC objects"
