"""Which of the host's processes are somebody's work."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Mapping

from . import schedulers, systemd
from .host import Host, Unreadable
from .processes import NAME_LENGTH, Process, has_login_shell, is_person, user_name

# Programs and services through which people start their own processes.
LOGINS = re.compile(
    r"(?i)(sshd?|sshd-session|sshd-auth|dropbear|login|[\w-]*getty|crond?|atd|gdm.*|lightdm|sddm)([@.].*)?"
)
# What a login brings with it, or leaves behind.
LOGIN_HELPERS = (
    *(
        "sshd",
        "sshd-session",
        "systemd",
        "(sd-pam)",
        "systemd-executo",
        "dbus-daemon",
        "dbus-broker",
        "dbus-broker-lau",
    ),
    *("ssh-agent", "gpg-agent", "pipewire", "pipewire-pulse", "wireplumber", "pulseaudio", "catatonit"),
)
SYSTEM_PROGRAMS = ("/usr/", "/bin/", "/sbin/", "/lib/")
HYPERVISORS = ("qemu-system", "qemu-kvm", "firecracker", "cloud-hyperviso")
HYPERVISOR_FILES = {"/dev/kvm", "anon_inode:kvm-vm", "/dev/vboxdrv", "/dev/vmmon"}
SERVICE = re.compile(r"(?!/user\.slice/)(?:/[^/]+\.slice)+/([^/]+\.service)(?:/.*)?")
USERS_SLICE = re.compile(r"/user\.slice/user-(\d+)\.slice(?:/.*)?")
MACHINE = re.compile(
    r"/machine\.slice/(?!libpod-conmon)(?:machine-|systemd-nspawn@)?([^/]+?)\.(?:scope|service)(?:/.*)?"
)
# Where systemd puts a process. Any other control group was made for it by something else.
SYSTEMDS_GROUP = re.compile(r"/|/init\.scope|/(user|system)\.slice(/.*)?|(/[^/]+\.slice)+/[^/]+\.service")
PACKAGE_LOCKS = {
    *("/var/lib/dpkg/lock", "/var/lib/dpkg/lock-frontend"),
    *("/var/lib/rpm/.rpm.lock", "/usr/lib/sysimage/rpm/.rpm.lock"),
}


class Seen:
    """A process, with what is asked about it more than once."""

    def __init__(self, process: Process, top_group: str) -> None:
        self.process = process
        self.uid = process.uid()
        self.container = process.container()
        self.groups = [group.removeprefix(top_group) or "/" for group in process.control_groups()]
        self.service = self.in_groups(SERVICE)
        self.login = self.in_groups(USERS_SLICE)

    def in_groups(self, pattern: re.Pattern[str]) -> str | None:
        return next((found[1] for found in map(pattern.fullmatch, self.groups) if found), None)

    def __str__(self) -> str:
        return f"{self.process.name} ({self.process.pid}, {user_name(self.uid)})"


class Workloads:
    """One look at the processes. `containers` has the names of those that a runtime knows, by id.

    `ignores` is given only names that it takes root, or a cluster's admin, to choose.
    """

    def __init__(
        self,
        host: Host,
        processes: list[Process],
        containers: Mapping[str, list[str]],
        ignores: Callable[[list[str]], bool],
    ) -> None:
        self.host = host
        self.containers = containers
        self.ignores = ignores
        # A host that is itself a container may see its own group at the start of every path.
        inits = [group for each in processes if each.pid == 1 for group in each.control_groups()]
        top = next((group.removesuffix("/init.scope") for group in inits if group.endswith("/init.scope")), "")
        self.by_pid = {each.pid: Seen(each, top) for each in processes}
        # Each may be a question to the site's directory.
        self._is_person = functools.cache(is_person)
        self._has_login_shell = functools.cache(has_login_shell)
        self._user_name = functools.cache(user_name)
        self._services_with_root = {each.service for each in self.by_pid.values() if not self._is_person(each.uid)}
        own = self._lineage(self.by_pid.get(os.getpid()))
        self._own_service = own[0].service if own else None
        self._own_pids = {each.process.pid for each in own}
        self._own_sessions = {each.process.session for each in own} - {0, 1}

    def _lineage(self, seen: Seen | None) -> list[Seen]:
        """The process, its parent and so on, short of process 1."""
        found: list[Seen] = []
        while seen and seen.process.pid != 1 and seen not in found:
            found.append(seen)
            seen = self.by_pid.get(seen.process.parent)
        return found

    def _is_this_runs(self, seen: Seen) -> bool:
        """Not all that its account runs: people also work under the account that Ansible connects as."""
        return seen.process.pid in self._own_pids or seen.process.session in self._own_sessions

    def _is_a_service_of_its_own(self, seen: Seen) -> bool:
        """Root wrote a unit that runs under a person's number, unlike sshd or cron, which start anybody's."""
        return bool(
            seen.service
            and seen.service not in self._services_with_root
            and not LOGINS.fullmatch(seen.service)
            and not self._is_transient(seen.service)
        )

    def _is_transient(self, service: str) -> bool:
        return self.host.exists(f"/run/systemd/transient/{service}")

    def _is_a_login_helper(self, seen: Seen) -> bool:
        """By its program, since a process can change its name."""
        if seen.process.name not in LOGIN_HELPERS:
            return False
        path = seen.process.program()
        return not path or (path.startswith(SYSTEM_PROGRAMS) and os.path.basename(path)[:NAME_LENGTH] in LOGIN_HELPERS)

    def _is_in_a_known_job(self, seen: Seen) -> bool:
        if (
            seen.service
            and seen.service not in self._services_with_root
            and schedulers.OTHER_SERVICES.match(seen.service)
        ):
            return not schedulers.other_scheduler(seen.process)
        return any(map(schedulers.JOB_GROUP.match, seen.groups)) or any(
            schedulers.is_shepherd(each.process) and not self._is_person(each.uid) for each in self._lineage(seen)
        )

    def _was_started_for_a_person(self, seen: Seen) -> bool:
        """By a daemon that is no way to log in, or in a group that is not systemd's: any scheduler does one of these."""
        if not (self._is_person(seen.uid) and self._has_login_shell(seen.uid)):
            return False
        if self._is_this_runs(seen) or self._is_a_login_helper(seen):
            return False
        if not all(map(SYSTEMDS_GROUP.fullmatch, seen.groups)):
            return True
        starters = [each.process.name for each in self._lineage(seen) if not self._is_person(each.uid)]
        is_a_login = seen.login or any(map(LOGINS.fullmatch, [*starters, seen.service or ""]))
        return bool(starters) and not is_a_login and not (seen.service and seen.service == self._own_service)

    def _is_name_trusted(self, seen: Seen) -> bool:
        """Whether it took root to choose the process's name."""
        if self._is_in_a_known_job(seen) or any("kubepods" in group for group in seen.groups):
            return False
        if seen.container:
            return not seen.login
        if seen.login and seen.uid != 0:
            return False
        # As MPS's daemon starts its server under the client's account.
        twins = [each for each in self._lineage(seen)[:2] if each.process.name == seen.process.name]
        return not all(self._is_person(each.uid) for each in [seen, *twins]) or self._is_a_service_of_its_own(seen)

    def _container_names(self, seen: Seen) -> list[str]:
        """Below their own slice, users can name a control group after any container."""
        if seen.login:
            return []
        if seen.container:
            return self.containers.get(seen.container) or [seen.container[:12]]
        return list(filter(None, [seen.in_groups(MACHINE)]))

    def _is_ignored(self, seen: Seen) -> bool:
        names = [*self._container_names(seen), *[seen.process.name] * self._is_name_trusted(seen)]
        if not seen.container:
            names += [f"user:{self._user_name(seen.uid)}", *[f"unit:{seen.service}"] * bool(seen.service)]
        return self.ignores(names)

    def _has_a_containers_root(self, seen: Seen) -> bool:
        """Enroot, Apptainer and `ctr` leave no id in a control group. A service's private mounts keep the host's root."""
        proc = f"/proc/{seen.process.pid}"
        try:
            root = self.host.stat(f"{proc}/root")
            if not root or os.path.samestat(root, os.stat(self.host.root)):
                return False
            if self._is_person(seen.uid) and not self._is_a_service_of_its_own(seen):
                return True
            # A daemon's chroot has no programs.
            has_programs = any(self.host.exists(f"{proc}/root/{folder}") for folder in ("bin", "usr/bin"))
        except Unreadable:
            # A user's FUSE mount is closed even to root.
            return True
        if not has_programs and self.host.link(f"{proc}/ns/pid") == self.host.link("/proc/1/ns/pid"):
            return False
        return not (seen.service and systemd.confines(self.host, seen.service))

    def _container(self, seen: Seen) -> str | None:
        if seen.container or seen.in_groups(MACHINE):
            names = self._container_names(seen) or [(seen.container or "")[:12]]
            return f"{'container' if seen.container else 'container or virtual machine'} {names[0]} is running"
        return f"{seen} runs in a container" if self._has_a_containers_root(seen) else None

    def _is_a_users(self, seen: Seen) -> bool:
        if self._is_this_runs(seen) or self._is_a_login_helper(seen):
            return False
        if not seen.service:
            return self._is_person(seen.uid) or seen.login is not None
        if LOGINS.fullmatch(seen.service):
            return self._is_person(seen.uid) or not LOGINS.fullmatch(seen.process.name)
        # Somebody started it by hand, and no boot brings it back.
        if self._is_transient(seen.service):
            return not seen.service.startswith("gpusec-")
        return self._is_person(seen.uid) and self._has_login_shell(seen.uid)

    def _work(self, seen: Seen, before_reboot: bool) -> str | None:
        if container := self._container(seen):
            return container
        files = seen.process.open_files()
        if devices := seen.process.gpu_devices(files):
            return f"{seen} holds {devices[0]}"
        if seen.process.name.startswith(HYPERVISORS) or files & HYPERVISOR_FILES:
            return f"{seen} runs a virtual machine"
        if self._is_in_a_known_job(seen) or self._was_started_for_a_person(seen):
            return f"{seen} is part of a job"
        if before_reboot and files & PACKAGE_LOCKS:
            return f"{seen} is installing packages"
        return f"{seen} is a user's process" if before_reboot and self._is_a_users(seen) else None

    def work(self, before_reboot: bool) -> list[str]:
        found = ((self._work(each, before_reboot), each) for each in self.by_pid.values())
        return list(dict.fromkeys(reason for reason, each in found if reason and not self._is_ignored(each)))

    def gpu_containers(self) -> list[str]:
        found = [(self._container(each), each) for each in self.by_pid.values()]
        return list(
            dict.fromkeys(
                reason
                for reason, each in found
                if reason
                and not self._is_ignored(each)
                and (each.process.gpu_devices() or each.process.can_see_a_gpu())
            )
        )
