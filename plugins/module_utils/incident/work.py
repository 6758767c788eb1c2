"""Whose each process is, and which of them are the suspect work."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..access.accounts import look_up
from ..busy import KUBELETS, container_names, is_ignored
from ..enforcement import Refused
from ..host import Host, Unreadable, attempt
from ..processes import Process, list_processes

FIRST_USER = 1000
NO_LOGIN = "4294967295"
# With one of these frozen, the admin, the SIEM or the scheduler would lose the host. As the kernel cuts their names.
VITAL = (
    *("systemd", "systemd-journal", "systemd-logind", "dbus-daemon", "dbus-broker", "sshd", "sshd-session"),
    *("rsyslogd", "auditd", "sssd", "sssd_be", "sssd_nss", "sssd_pam", "slurmd", "slurmstepd", "slurmctld", "munged"),
    *("dockerd", "containerd", "containerd-shim", "crio", "conmon", "nvidia-smi", *KUBELETS),
)


def is_system_account(uid: int | None) -> bool:
    """Debian gives daemons such as Slurm's, and systemd its dynamic users, numbers from 60000 to 65535."""
    return uid is not None and (uid < FIRST_USER or 60000 <= uid <= 65535)


class Work:
    """The processes at one moment."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.processes = {each.pid: each for each in list_processes(host)}
        self.doubt = ""
        try:
            self.names = container_names(host, list(self.processes.values()))
        except Unreadable as error:
            self.names, self.doubt = {}, f"the containers' names are not known: {error}"
        own = self.processes.get(os.getpid())
        self.own = {each.pid for each in self.lineage(own)} if own else set()

    def lineage(self, process: Process) -> Iterator[Process]:
        """The process, its parent, and so on."""
        seen, found = set(), self.processes.get(process.pid)
        while found and found.pid not in seen:
            seen.add(found.pid)
            yield found
            found = self.processes.get(found.parent)

    def job(self, process: Process) -> str | None:
        """Its Slurm job, by the title of its step's daemon, or by its control group if it has left that daemon."""
        for each in self.lineage(process):
            if each.name == "slurmstepd" and each.uid() == 0:
                title = re.match(r"slurmstepd: \[(\d+)\.", self.host.read(f"/proc/{each.pid}/cmdline") or "")
                if title:
                    return title[1]
        groups = self.host.read(f"/proc/{process.pid}/cgroup") or ""
        found = re.search(r"(?m)(?::/slurm[^/]*/uid_\d+|:/system\.slice/[^/]*slurmstepd\.scope)/job_(\d+)", groups)
        return found[1] if found else None

    def login_uid(self, process: Process) -> int | None:
        """Who logged in, which sudo does not change."""
        text = self.host.value(f"/proc/{process.pid}/loginuid")
        return int(text) if text and text != NO_LOGIN else None

    def is_vital(self, process: Process) -> bool:
        is_daemon = process.name in VITAL and is_system_account(process.uid()) and not process.container()
        return process.pid == 1 or process.pid in self.own or is_daemon

    def _is_the_hosts_own(self, process: Process, ignore: list[str]) -> bool:
        """Any user can give a process a daemon's name."""
        names = [*self.names.get(process.container() or "", []), *[process.name] * is_system_account(process.uid())]
        return self.is_vital(process) or is_ignored(names, ignore)

    def _in_container(self, process: Process, wanted: str) -> bool:
        container = process.container() or ""
        return wanted in self.names.get(container, ()) or (len(wanted) >= 12 and container.startswith(wanted))

    def _named(self, suspects: Mapping[str, Any]) -> dict[str, list[Process]]:
        everyone = list(self.processes.values())
        found = {}
        for user in suspects["users"]:
            account = look_up(user)
            uid = account.uid if account else int(user) if user.isdigit() else -1
            if uid in {0, *(self.processes[pid].uid() for pid in self.own)}:
                raise Refused(
                    f"gpusec_incident_users names {user}, which is root or the account that Ansible connects as. "
                    "Name its jobs, containers or processes instead."
                )
            found[f"user {user}"] = [each for each in everyone if uid in (each.uid(), self.login_uid(each))]
        for job in map(str, suspects["jobs"]):
            found[f"job {job}"] = [each for each in everyone if self.job(each) == job]
        for name in suspects["containers"]:
            found[f"container {name}"] = [each for each in everyone if self._in_container(each, name)]
        for pid in suspects["pids"]:
            found[f"process {pid}"] = [each for each in everyone if each.pid == pid]
            if any(map(self.is_vital, found[f"process {pid}"])):
                raise Refused(
                    f"gpusec_incident_pids names {pid}, which is {self.processes[pid].name}: the host cannot do without it."
                )
        return {label: [each for each in matched if not self.is_vital(each)] for label, matched in found.items()}

    def suspects(self, named: Mapping[str, Any], ignore: list[str]) -> tuple[list[Process], list[str]]:
        """What is named, or else all that holds a GPU, each with its job, container and children. Then the unmatched names."""
        by_label = self._named(named)
        everyone = [each for each in self.processes.values() if not self.is_vital(each)]
        seeds = [each for matched in by_label.values() for each in matched]
        if not by_label:
            # One whose files cannot be listed counts as a holder.
            holders = [each for each in everyone if attempt(each.gpu_devices)]
            seeds = [each for each in holders if not self._is_the_hosts_own(each, ignore)]
        pids = {each.pid for each in seeds}
        jobs, containers = {self.job(each) for each in seeds} - {None}, {each.container() for each in seeds} - {None}
        chosen = [
            each
            for each in (everyone if seeds else ())
            if any(elder.pid in pids for elder in self.lineage(each))
            or each.container() in containers
            or self.job(each) in jobs
        ]
        return chosen, [label for label, matched in by_label.items() if not matched]


def container_networks(host: Host) -> list[Process]:
    """One process in each network namespace that belongs to a container."""
    hosts_own = {host.link(f"/proc/{pid}/ns/net") for pid in ("1", "self")}
    found: dict[str, Process] = {}
    for process in list_processes(host):
        namespace = process.container() and host.link(f"/proc/{process.pid}/ns/net")
        if namespace and namespace not in hosts_own:
            found.setdefault(namespace, process)
    return list(found.values())


def inside(process: Process, *argv: str) -> list[str]:
    """A command of the host's, in the process's network."""
    return ["nsenter", f"--net=/proc/{process.pid}/ns/net", process.host.which(argv[0]) or argv[0], *argv[1:]]
