"""Slurm's epilog: end what a job has left on its GPUs. A status other than 0 makes Slurm drain the node."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import syslog
from collections.abc import Mapping

from ..._core import schedulers
from ..._core.clock import wait_until
from ..._core.host import Host, Unreadable
from ..._core.processes import GPU_DEVICE, Process, is_system_account, list_processes
from .installation import Installation

# Each signal, and the seconds that a process then has. A driver takes a while to free much memory.
ROUNDS = ((signal.SIGTERM, 5), (signal.SIGKILL, 5), (signal.SIGKILL, 25))


def _say(level: int, message: str) -> None:
    syslog.openlog("gpusec-epilog", facility=syslog.LOG_DAEMON)
    syslog.syslog(level, message)


def _is_in_a_job(process: Process, by_pid: dict[int, Process]) -> bool:
    """The steps of the job that has ended are gone before its epilog starts, so this is another."""
    ancestor, seen = by_pid.get(process.parent), set()
    while ancestor and ancestor.pid not in seen:
        if ancestor.name == "slurmstepd" and ancestor.uid() == 0:
            return True
        seen.add(ancestor.pid)
        ancestor = by_pid.get(ancestor.parent)
    return any(map(schedulers.JOB_GROUP.match, process.control_groups()))


def _devices_of(process: Process) -> set[str]:
    """A mapping keeps the GPU's memory after its file is closed."""
    held = set(process.gpu_devices())
    with contextlib.suppress(Unreadable):
        maps = process.host.read(f"/proc/{process.pid}/maps") or ""
        held.update(line.split()[-1] for line in maps.splitlines() if " /dev/" in line)
    return held


class Job:
    def __init__(self, host: Host, environment: Mapping[str, str]) -> None:
        self.host = host
        self.id, self.uid = environment["SLURM_JOB_ID"], int(environment["SLURM_JOB_UID"])
        self.numbers = [int(each) for each in environment.get("SLURM_JOB_GPUS", "").split(",") if each]
        self.node = environment["SLURMD_NODENAME"]

    @functools.cached_property
    def slurm(self) -> Installation:
        return Installation(self.host)

    @functools.cached_property
    def devices(self) -> set[str]:
        gpus = self.slurm.gpus()
        return {path for number in self.numbers for each in gpus[number : number + 1] for path in each}

    def owner_has_another(self) -> bool:
        """Its ranks may have come by SSH, with no mark of Slurm's, and CUDA opens every GPU that it may."""
        asked = ("squeue", "--all", "--noheader", "--format=%A %U", f"--nodelist={self.node}")
        try:
            said = self.host.output(schedulers.slurm_command(self.host, self.slurm.slurmd, *asked))
        except Unreadable:
            return True
        return any(row[0] != self.id and row[1:] == [str(self.uid)] for row in map(str.split, said.splitlines()) if row)

    def leftovers(self) -> list[Process]:
        by_pid = {each.pid: each for each in list_processes(self.host)}
        marked: list[tuple[Process, set[str]]] = []
        unmarked: list[tuple[Process, set[str]]] = []
        for process in by_pid.values():
            # One that is ending cannot be read, and must not hide the others.
            with contextlib.suppress(Unreadable):
                is_owners = process.uid() == self.uid and not is_system_account(self.uid)
                held = _devices_of(process) if is_owners else set(process.gpu_devices())
                if not any(map(GPU_DEVICE.fullmatch, held)) or _is_in_a_job(process, by_pid):
                    continue
                is_marked = process.environment().get("SLURM_JOB_ID") == self.id
                if is_marked or is_owners:
                    (marked if is_marked else unmarked).append((process, held))
        marked, unmarked = ([each for each in found if each[1] & self.devices] for found in (marked, unmarked))
        return [process for process, _held in marked + (unmarked if unmarked and not self.owner_has_another() else [])]


def _await_the_end(host: Host, processes: list[Process], seconds: int) -> None:
    awaited = {(each.pid, each.start_ticks) for each in processes}
    wait_until(lambda: awaited.isdisjoint((each.pid, each.start_ticks) for each in list_processes(host)), seconds)


def clean_up(job: Job) -> int:
    left = job.leftovers() if job.numbers else []
    for sent, seconds in ROUNDS if left else ():
        for process in left:
            _say(syslog.LOG_NOTICE, f"job {job.id} left {process.name!r} ({process.pid}) on its GPU: {sent.name}")
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, sent)
        _await_the_end(job.host, left, seconds)
        if not (left := job.leftovers()):
            break
    for process in left:
        _say(syslog.LOG_ERR, f"{process.name!r} ({process.pid}) of job {job.id} will not end, so the node is drained")
    return int(bool(left))


def main() -> int:
    try:
        return clean_up(Job(Host(), os.environ))
    except Exception as error:
        # A fault of ours would otherwise drain every node of the cluster, one job at a time.
        _say(syslog.LOG_ERR, f"the job's GPUs were not examined: {type(error).__name__}: {error}")
        return 0
