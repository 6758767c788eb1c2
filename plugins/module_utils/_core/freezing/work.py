"""Whose each process is, and which of them are the suspect work."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..access.accounts import look_up
from ..busy import container_names, is_ignored, trusted_names
from ..enforcement import Refused
from ..host import Host, Unreadable, attempt
from ..processes import KUBELETS, Process, is_system_account, list_processes
from ..text import some

NO_LOGIN = "4294967295"
# With one of these frozen, the admin, the SIEM or the scheduler would lose the host. As the kernel cuts their names.
VITAL = (
    *("systemd", "systemd-journal", "systemd-logind", "dbus-daemon", "dbus-broker", "sshd", "sshd-session"),
    *("rsyslogd", "auditd", "sssd", "sssd_be", "sssd_nss", "sssd_pam", "slurmd", "slurmstepd", "slurmctld", "munged"),
    *("dockerd", "containerd", "containerd-shim", "crio", "conmon", "nvidia-smi", *KUBELETS),
)


def _uid_of(user: str) -> int | None:
    account = look_up(user)
    return account.uid if account else int(user) if user.isdigit() else None


class Work:
    """The processes at one moment."""

    def __init__(self, host: Host, named_containers: Sequence[str] = ()) -> None:
        self.host = host
        self.processes = {each.pid: each for each in list_processes(host)}
        self.doubt = ""
        try:
            self.names = container_names(host, list(self.processes.values()))
        except Unreadable as error:
            self.names, self.doubt = {}, f"the containers' names are not known: {error}"
        own = self.processes.get(os.getpid())
        self.own = {each.pid for each in self.lineage(own)} if own else set()
        # Containers that run a scheduler's daemon. Frozen whole, they would silence the node, and its jobs would be killed.
        self.shared = {
            each.container()
            for each in self.processes.values()
            if each.name in ("slurmd", *KUBELETS)
            and each.uid() == 0
            and not any(self._in_container(each, name) for name in named_containers)
        } - {None}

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
        is_daemon = (
            process.name in VITAL and is_system_account(process.uid()) and process.container() in {None, *self.shared}
        )
        return process.pid == 1 or process.pid in self.own or is_daemon

    def _in_container(self, process: Process, wanted: str) -> bool:
        container = process.container() or ""
        return wanted in self.names.get(container, ()) or (len(wanted) >= 12 and container.startswith(wanted))

    def _is_of(self, process: Process, uid: int | None) -> bool:
        """In a container the number alone says nothing: many images use 1000."""
        has_uid = process.uid() == uid and (not process.container() or self.job(process) is not None)
        return uid is not None and (has_uid or self.login_uid(process) == uid)

    def container_label(self, container: str) -> str:
        return f"container {(self.names.get(container) or [container[:12]])[0]}"

    def _named(self, suspects: Mapping[str, Any]) -> dict[str, list[Process]]:
        everyone = list(self.processes.values())
        found = {}
        for user in suspects["users"]:
            uid = _uid_of(user)
            if uid is not None and uid in {0, *(self.processes[pid].uid() for pid in self.own)}:
                raise Refused(
                    f"gpusec_incident_users names {user}, which is root or the account that Ansible connects as. "
                    "Name its jobs, containers or processes instead."
                )
            found[f"user {user}"] = [each for each in everyone if self._is_of(each, uid)]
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
            seeds = [each for each in holders if not is_ignored(trusted_names(each, self.names), ignore)]
        pids = {each.pid for each in seeds}
        jobs, containers = {self.job(each) for each in seeds} - {None}, {each.container() for each in seeds} - {None}
        containers -= self.shared
        chosen = [
            each
            for each in (everyone if seeds else ())
            if any(elder.pid in pids for elder in self.lineage(each))
            or each.container() in containers
            or self.job(each) in jobs
        ]
        return chosen, [label for label, matched in by_label.items() if not matched]

    def remarks(self, named: Mapping[str, Any], ignore: list[str]) -> tuple[list[str], list[str]]:
        """What is left running that the operator may think frozen: events, and problems."""
        chosen, unmatched = self.suspects(named, ignore)
        pids, is_named = {each.pid for each in chosen}, any(named.values())
        others = [each for each in self.processes.values() if each.pid not in pids]
        spared = [] if is_named else [each for each in others if attempt(each.gpu_devices)]
        events = [f"no process here matches {label}" for label in unmatched] + [self.doubt] * bool(self.doubt)
        if spared:
            events.append(f"spared, though they hold a GPU: {some([f'{e.name} ({e.pid})' for e in spared], 20)}")
        problems = []
        for user in named["users"]:
            uid = _uid_of(user)
            alike = sorted(filter(None, {each.container() for each in others if each.uid() == uid}))
            if uid is None:
                problems.append(f"NOT frozen: gpusec_incident_users names {user}, and this host knows no such account")
            elif alike:
                labels = some([self.container_label(each) for each in alike], 20)
                events.append(f"left running, since only the number of {user} matches: {labels}")
        if is_named and not chosen:
            problems.append(f"NOT frozen: nothing here matches {some(unmatched, 8)}")
        problems += [
            f"{self.container_label(container)} is NOT frozen whole, since it seems to run the scheduler's daemon. "
            "If it does not, name it in gpusec_incident_containers"
            for container in sorted(filter(None, self.shared & {each.container() for each in (*chosen, *spared)}))
        ]
        return events, problems
