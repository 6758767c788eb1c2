"""Cancelling a leaver's Slurm jobs, which would otherwise start later, with the groups that they were submitted with."""

from __future__ import annotations

from ..._core import schedulers, systemd
from ..._core.clock import wait_until
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host, Unreadable
from ..._core.processes import Process, find_daemon, list_processes
from ..._core.text import some

DAEMONS = ("slurmd", "slurmctld")
SECONDS = 30


def _jobs(host: Host, slurmd: Process | None, name: str, uid: int | None) -> list[str]:
    """Not by --user, which fails for an account that the directory has already dropped. An array is one job."""
    argv = schedulers.slurm_command(host, slurmd, "squeue", "--all", "--noheader", "--format=%F %U %T %u")
    rows = (line.split(None, 3) for line in host.output(argv, "squeue").splitlines())
    own = (row for row in rows if len(row) == 4 and (row[3] == name or row[1] == str(uid)) and row[2] != "COMPLETING")
    return list(dict.fromkeys(row[0] for row in own if row[0].isdigit()))


def cancel(run: Enforcement, name: str, uid: int | None) -> list[str]:
    """On every node of the cluster that this host can ask. Gives their ids."""
    host, processes = run.host, list_processes(run.host)
    slurmd = find_daemon(processes, "slurmd")
    is_member = any(each.name in DAEMONS and not each.container() for each in processes) or any(
        systemd.starts_at_boot(host, f"{daemon}.service") for daemon in DAEMONS
    )
    if not host.which("squeue") and not slurmd:
        return []
    try:
        jobs = _jobs(host, slurmd, name, uid)
    except Unreadable as error:
        if is_member:
            raise Refused(
                f"{name} is shut out, but their Slurm jobs could not be listed, and may still start: {error}"
            ) from error
        run.note("warning", f"cancel the Slurm jobs of {name}", f"this host has Slurm's commands, but {error}")
        return []
    if jobs and run.change(f"cancel the Slurm jobs {some(jobs)} of {name}"):
        # A job of scrontab's comes back when it is cancelled.
        crontab = schedulers.slurm_command(host, slurmd, "scrontab", "-r", "-u", name)
        if host.which(crontab[0]):
            host.run(crontab)
        # Another host may have been quicker, so the queue says whether it worked.
        done = host.run(schedulers.slurm_command(host, slurmd, "scancel", *jobs))
        if not wait_until(lambda: not _jobs(host, slurmd, name, uid), SECONDS):
            raise Refused(f"{name} is shut out, but still has Slurm jobs: {done.complaint or some(jobs)}")
    return jobs
