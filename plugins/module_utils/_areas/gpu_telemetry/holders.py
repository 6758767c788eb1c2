"""Who is on each GPU, and whether a job or a known account accounts for them."""

from __future__ import annotations

import functools
import re
from collections import Counter
from fnmatch import fnmatchcase
from typing import Any

from ..._core.gpu.record import Reading
from ..._core.host import Host
from ..._core.processes import FIRST_USER_ID, NAME_LENGTH, Process, list_processes, user_name
from .accounts import kind_of
from .metrics import Metrics

# Control groups of Slurm, Kubernetes and PBS. From the root, since a user can name a group below their own anything.
JOB = re.compile(
    r"(?m)^\d+:[^:]*:/(system\.slice/([\w.-]+_)?slurmstepd\.scope/(?!system\b)[^/\n]+"
    r"|slurm[\w.-]*/uid_\d+/job_\d+|kubepods|pbs_jobs\.service/jobid/)"
)


def _kind(process: Process, uid: int, name: str, settings: dict[str, Any]) -> str:
    groups = process.host.read(f"/proc/{process.pid}/cgroup") or ""
    if JOB.search(groups) or (
        settings["containers_are_jobs"] and ":/user.slice/" not in groups and process.container()
    ):
        return "job"
    is_known = kind_of(name, settings) or (not settings["has_roster"] and uid >= FIRST_USER_ID and name != str(uid))
    return "known" if is_known else "unknown"


def _is_daemon(process: Process, uid: int, settings: dict[str, Any]) -> bool:
    """Any user can give a process such a name, so it counts only under a system account."""
    return uid < FIRST_USER_ID and any(
        fnmatchcase(process.name, pattern) or process.name == pattern[:NAME_LENGTH] for pattern in settings["daemons"]
    )


def describe(host: Host, gpus: dict[str, Reading], settings: dict[str, Any], metrics: Metrics) -> None:
    @functools.cache
    def by_device() -> list[tuple[Process, list[str]]]:
        return [(process, devices) for process in list_processes(host) if (devices := process.gpu_devices())]

    name_of = functools.cache(user_name)

    # Once for each process, since one can be on every GPU.
    @functools.cache
    def holder(process: Process) -> tuple[str, str] | None:
        uid = process.uid()
        if uid is None or _is_daemon(process, uid, settings):
            return None
        return name_of(uid), _kind(process, uid, name_of(uid), settings)

    for address, gpu in gpus.items():
        # The driver's list is the better one: a CUDA process opens every GPU that it can see.
        listed = [Process(host, pid, host.value(f"/proc/{pid}/comm") or "", 0, 0) for pid in gpu.get("pids", ())]
        is_whole = all(each.name for each in listed) if listed else "pids" in gpu and not gpu.get("utilization")
        if not is_whole and gpu.get("nodes"):
            listed = [process for process, devices in by_device() if {*devices} & {*gpu["nodes"]}]
        counts = Counter(filter(None, map(holder, listed)))
        for (user, kind), count in counts.items():
            metrics.add("gpu_holders", count, gpu=address, user=user, kind=kind)
