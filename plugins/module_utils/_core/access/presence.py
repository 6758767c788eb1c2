"""Who is at work on a host: by a login, a process, a Slurm job, or a cron or at job."""

from __future__ import annotations

import contextlib
import functools
import ipaddress
import re
from collections.abc import Iterator
from typing import NamedTuple

from .. import schedulers
from ..host import Host, Unreadable
from ..processes import Process, find_daemon, list_processes, user_name
from ..sockets import tcp_sockets
from ..text import some
from .accounts import look_up

SSH_PROGRAMS = ("sshd", "sshd-session")
CRONTABS = ("/var/spool/cron/crontabs", "/var/spool/cron")
AT_JOBS = ("/var/spool/cron/atjobs", "/var/spool/at")
SQUEUE_SECONDS = 20


def _ssh_logins(host: Host, processes: list[Process]) -> dict[str, set[str]]:
    """By account, where its SSH logins come from."""
    found: dict[str, set[str]] = {}
    by_pid = {each.pid: each for each in processes}
    peers = {f"socket:[{each.inode}]": each.peer for each in tcp_sockets(host) if each.peer_port}
    for process in (each for each in processes if each.name in SSH_PROGRAMS and not each.container()):
        # Until it has logged in, the title has the name that the client claims, and [priv] or [net].
        title = re.match(
            r"sshd\S*: (\S+?)(@(pts/\d+|notty|internal-sftp)\S*)?[\0 ]*$",
            host.read(f"/proc/{process.pid}/cmdline") or "",
        )
        if title and title[1] == user_name(process.uid()):
            # A user's process also holds their tunnels, and root's above it the login alone.
            holder = by_pid.get(process.parent, process) if process.uid() else process
            addresses = {ipaddress.ip_address(peers[name]) for name in holder.open_files() if name in peers}
            found.setdefault(title[1], set()).update(
                str(getattr(each, "ipv4_mapped", None) or each) for each in addresses
            )
    return found


def _owners_of_schedules(host: Host) -> set[int]:
    accounts = (look_up(name) for folder in CRONTABS for name in host.names(folder) or ())
    jobs = (host.stat(f"{folder}/{name}") for folder in AT_JOBS for name in host.names(folder) or () if name[0] != ".")
    return {each.uid for each in accounts if each} | {each.st_uid for each in jobs if each}


class Work(NamedTuple):
    what: str
    # Where its SSH logins come from.
    addresses: frozenset[str] = frozenset()


def _slurm_jobs(host: Host, processes: list[Process]) -> Iterator[tuple[str, str]]:
    """On any node: their owner needs the login node too, and a job that waits may land here."""
    argv = schedulers.slurm_command(
        host, find_daemon(processes, "slurmd"), "squeue", "--all", "--noheader", "--format=%u %i"
    )
    # A client with no controller is common. The jobs that run here show as processes all the same.
    with contextlib.suppress(Unreadable):
        for words in map(str.split, host.run(argv, SQUEUE_SECONDS).stdout.splitlines()):
            if len(words) == 2:
                yield words[0], f"Slurm job {words[1]}"


def at_work(host: Host) -> dict[str, Work]:
    processes, name_of = list_processes(host), functools.cache(user_name)
    found = {name_of(uid): Work("a cron or at job") for uid in _owners_of_schedules(host)}
    for process in processes:
        uid = process.uid()
        # A container's own users are nobody here.
        if uid is not None and not (process.container() and name_of(uid).isdigit()):
            found[name_of(uid)] = Work(f"process {process.pid}, {process.name}")
    found.update({name: Work(job) for name, job in _slurm_jobs(host, processes)})
    for name, addresses in _ssh_logins(host, processes).items():
        found[name] = Work(f"a login from {some(sorted(addresses), 2)}", frozenset(addresses))
    return found
