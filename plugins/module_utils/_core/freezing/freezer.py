"""Freezing work by its control group, which it can neither notice nor undo with a signal."""

from __future__ import annotations

import contextlib
import os
import re
import signal
from collections.abc import Mapping
from typing import Any

from ..blocks import is_under, mounts
from ..clock import wait_until
from ..enforcement import Enforcement
from ..host import Host
from ..processes import Process, user_name
from ..state import incident
from ..text import some
from . import frozen
from .work import Work

# Below the process's own group, so that its limits and its accounting stay.
OWN_GROUP = "gpusec-frozen"
# Each round catches what was forked during the last.
MOST_ROUNDS = 20
SETTLE_SECONDS = 10


def _tell(host: Host, path: str, value: object) -> None:
    """The group or the process may have ended."""
    try:
        with open(host.path(path), "w", encoding="ascii") as file:
            file.write(str(value))
    except OSError as error:
        if not frozen.is_gone(error):
            raise


def signal_each(pids: list[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def _group_of(process: Process) -> str | None:
    found = re.search(r"(?m)^0::(/.*)$", process.host.read(f"/proc/{process.pid}/cgroup") or "")
    return found[1].rstrip("/") if found else None


def group_for(work: Work, process: Process, group: str) -> str:
    """A container's own group, a Slurm step's group without its daemon, or a new one."""
    container = None if process.container() in work.shared else process.container()
    whole = re.match(rf".*?{re.escape(container)}[^/]*", group) if container else None
    whole = whole or re.match(r"/system\.slice/[^/]*slurmstepd\.scope/[^/]+/step_[^/]+/user(?=/|$)", group)
    return whole[0] if whole else f"{group.removesuffix(f'/{OWN_GROUP}')}/{OWN_GROUP}"


def _describe(work: Work, process: Process) -> str:
    container, job = process.container(), work.job(process)
    if container and container not in work.shared:
        return work.container_label(container)
    user = user_name(process.uid())
    return f"job {job} of {user}" if job else f"{process.name} ({process.pid}, {user})"


def _freeze_group(host: Host, group: str, members: list[Process]) -> bool:
    """False if the kernel refuses, as the owner of a delegated group can arrange."""
    try:
        if group.endswith(OWN_GROUP):
            with contextlib.suppress(FileExistsError, FileNotFoundError):
                os.mkdir(host.path(group))
        _tell(host, f"{group}/cgroup.freeze", 1)
        for process in members if group.endswith(OWN_GROUP) else ():
            _tell(host, f"{group}/cgroup.procs", process.pid)
    except OSError:
        return False
    return True


def _remember(run: Enforcement, field: str, entries: list[Any]) -> None:
    known = (incident.read(run.host) or incident.NEW)[field]
    text = incident.changed(run.host, **{field: known + [each for each in entries if each not in known]})
    run.write(incident.PATH, text, 0o644, show=False)


def _still_running(work: Work, chosen: list[Process], tree: str | None) -> dict[str | None, list[Process]]:
    """By the group that is to freeze them. Those under None need a signal."""
    host = work.host
    record = incident.read(host) or incident.NEW
    halted = {pid for pid, letter in frozen.stopped(host, record).items() if letter in "Tt"}
    found: dict[str | None, list[Process]] = {}
    for process in (each for each in chosen if each.pid not in halted):
        own = _group_of(process)
        group = tree + group_for(work, process, own) if tree and own is not None else None
        is_inside = group in record["groups"] and is_under(f"{tree}{own}", str(group))
        if not (is_inside and frozen.read(host, f"{group}/cgroup.freeze") == "1"):
            found.setdefault(group, []).append(process)
    return found


def _freeze_all(run: Enforcement, running: dict[str | None, list[Process]]) -> None:
    _remember(run, "groups", list(filter(None, running)))
    left = [
        each
        for group, members in running.items()
        if not (group and _freeze_group(run.host, group, members))
        for each in members
    ]
    _remember(run, "stopped", [[each.pid, each.start_ticks] for each in left])
    signal_each([each.pid for each in left], signal.SIGSTOP)


def freeze(run: Enforcement, suspects: Mapping[str, Any], ignore: list[str]) -> tuple[list[str], list[str]]:
    """What was frozen, and what could not be."""
    host = run.host
    tree = next((each.point for each in mounts(host) if each.type == "cgroup2"), None)
    labels: dict[str, None] = {}
    for _round in range(MOST_ROUNDS):
        work = Work(host, suspects["containers"])
        running = _still_running(work, work.suspects(suspects, ignore)[0], tree)
        fresh = dict.fromkeys(_describe(work, each) for members in running.values() for each in members)
        labels.update(fresh)
        if not fresh or not run.change(f"freeze {some(list(fresh))}"):
            break
        _freeze_all(run, running)
    else:
        return list(labels), [f"suspect processes still appeared after {MOST_ROUNDS} rounds of freezing"]
    record = incident.read(host) or incident.NEW
    if run.check_mode or wait_until(lambda: not frozen.running(host, record), SETTLE_SECONDS):
        return list(labels), []
    return list(labels), [f"not frozen yet, as it waits in the kernel: {some(frozen.running(host, record))}"]


def let_go(run: Enforcement, record: Mapping[str, Any], kills: bool) -> bool:
    """Whether it is done. Work that is to be killed never runs again."""
    host, pids = run.host, frozen.alive(run.host, record)
    if pids:
        run.change(f"{'kill' if kills else 'thaw'} {len(pids)} frozen processes")
    if run.check_mode:
        return True
    if kills:
        signal_each(pids, signal.SIGKILL)
        if not wait_until(lambda: not frozen.alive(host, record), SETTLE_SECONDS):
            return False
    signal_each(list(frozen.stopped(host, record)), signal.SIGCONT)
    for group in filter(host.exists, record["groups"]):
        if group.endswith(OWN_GROUP):
            for pid in frozen.members(host, group):
                _tell(host, f"{os.path.dirname(group)}/cgroup.procs", pid)
        _tell(host, f"{group}/cgroup.freeze", 0)
        if group.endswith(OWN_GROUP):
            with contextlib.suppress(OSError):
                os.rmdir(host.path(group))
    return True
