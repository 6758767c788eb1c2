"""The host's processes: who they are, their container, and the GPU devices they hold."""

from __future__ import annotations

import os
import pwd
import re
import stat
import time
from typing import NamedTuple

from .host import Host, Unreadable
from .parallel import shared_while_fresh
from .text import pairs

GPU_DEVICE = re.compile(r"/dev/(nvidia[^/ ]*|kfd|dri/renderD\d+|vfio/\d+|vfio/devices/vfio\d+)( \(deleted\))?")
# In a control group's path: the id of an OCI container, of a step of `docker build`, or an LXC container's name.
CONTAINER_ID = re.compile(
    r"(?<!conmon)[-/:]([0-9a-f]{64})(?![0-9a-f])|(?::docker:|/buildkit/)([0-9a-z]{25})\b|/lxc\.payload\.([^/\n]+)"
)
TELEMETRY_UNIT = "gpusec-telemetry.service"
# One of its tools that is older than this is stuck in the driver.
TELEMETRY_SECONDS = 120
KUBELETS = ("kubelet", "k3s-agent", "k3s-server", "k3s", "kubelite")
KERNEL_THREAD = 0x00200000
# The kernel cuts a process's name to this length.
NAME_LENGTH = 15
FIRST_USER_ID = 1000


class Process(NamedTuple):
    host: Host
    pid: int
    name: str
    parent: int
    start_ticks: int
    session: int = 0

    def started(self) -> float:
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - self.start_ticks / os.sysconf("SC_CLK_TCK")
        return time.time() - age

    def uid(self) -> int | None:
        ids = pairs(self.host.read(f"/proc/{self.pid}/status") or "").get("Uid")
        return int(ids.split()[0]) if ids else None

    def arguments(self) -> list[str]:
        return (self.host.read(f"/proc/{self.pid}/cmdline") or "").rstrip("\0").split("\0")[1:]

    def environment(self) -> dict[str, str]:
        """As it was started. It may hold secrets."""
        entries = (self.host.read(f"/proc/{self.pid}/environ") or "").split("\0")
        return dict(entry.partition("=")[::2] for entry in entries)

    def program(self) -> str | None:
        path = self.host.link(f"/proc/{self.pid}/exe")
        return path and path.removesuffix(" (deleted)")

    def control_groups(self) -> list[str]:
        """Its path in each hierarchy."""
        return [line.split(":", 2)[-1] for line in (self.host.read(f"/proc/{self.pid}/cgroup") or "").splitlines()]

    def container(self) -> str | None:
        """The id of the container it runs in, whichever runtime made that."""
        inside = CONTAINER_ID.findall(self.host.read(f"/proc/{self.pid}/cgroup") or "")
        if not inside:
            return None
        # A host that is itself a container has its own id in every path.
        own = CONTAINER_ID.findall(self.host.read("/proc/1/cgroup") or "")
        return next(("".join(found) for found in inside if found not in own), None)

    def is_started_by_root(self) -> bool:
        """A user can give a setuid program any name and arguments."""
        program = self.host.stat(f"/proc/{self.pid}/exe") if (is_roots := self.uid() == 0) else None
        return is_roots and not (program and program.st_mode & stat.S_ISUID)

    def is_the_hosts_own(self) -> bool:
        """Whether its program may be run as root: it must not come from a container, even one that no runtime names."""
        return self.is_started_by_root() and self.is_outside_containers()

    def is_outside_containers(self) -> bool:
        if self.container():
            return False
        root = self.host.stat(f"/proc/{self.pid}/root")
        return not root or os.path.samestat(root, os.stat(self.host.root))

    def open_files(self) -> set[str]:
        folder = f"/proc/{self.pid}/fd"
        numbers, real = self.host.names(folder) or (), self.host.path(folder)
        try:
            # A busy host has many thousands, and telling the errors apart costs more than reading them.
            return {os.readlink(f"{real}/{number}") for number in numbers}
        except OSError:
            return {self.host.link(f"{folder}/{number}") or "" for number in numbers}

    def gpu_devices(self, open_files: set[str] | None = None) -> list[str]:
        files = self.open_files() if open_files is None else open_files
        held = sorted({target.split()[0] for target in files if GPU_DEVICE.fullmatch(target)})
        # The collector's nvidia-smi is no work, and would make some hosts of every run look busy.
        is_a_glance = held and self.is_of_unit(TELEMETRY_UNIT) and time.time() - self.started() < TELEMETRY_SECONDS
        return [] if is_a_glance else held

    def is_of_unit(self, unit: str) -> bool:
        return f"/system.slice/{unit}" in self.control_groups()

    def can_see_a_gpu(self) -> bool:
        return any(self.host.exists(f"/proc/{self.pid}/root/dev/{node}") for node in ("nvidiactl", "kfd", "dri"))


def is_system_account(uid: int | None) -> bool:
    """Debian gives daemons such as Slurm's, and systemd its dynamic users, numbers from 60000 to 65535."""
    return uid is not None and (uid < FIRST_USER_ID or 60000 <= uid <= 65535)


def _shell(uid: int | None) -> str | None:
    try:
        return None if uid is None else pwd.getpwuid(uid).pw_shell
    except KeyError:
        return None


def has_login_shell(uid: int | None) -> bool:
    """An account that cannot be looked up may have one."""
    return not (_shell(uid) or "").endswith(("/nologin", "/false"))


def is_person(uid: int | None) -> bool:
    """A site's directory may give people the numbers that Debian gives daemons."""
    if uid is None or uid < FIRST_USER_ID:
        return False
    return not is_system_account(uid) or (_shell(uid) is not None and has_login_shell(uid))


def user_name(uid: int | None) -> str:
    try:
        return pwd.getpwuid(uid).pw_name if uid is not None else "?"
    except KeyError:
        return str(uid)


@shared_while_fresh
def list_processes(host: Host) -> list[Process]:
    """Every live process outside the kernel, but for the tools that this module runs."""
    names = host.required_names("/proc")
    if "1" not in names:
        raise Unreadable("/proc hides other users' processes")
    found = []
    for pid in sorted(int(name) for name in names if name.isdigit()):
        head, _sep, tail = (host.read(f"/proc/{pid}/stat") or "").rpartition(")")
        fields = tail.split()
        if not fields or int(fields[6]) & KERNEL_THREAD or int(fields[1]) == os.getpid():
            continue
        if fields[0] != "Z" or int(fields[17]) > 1:
            found.append(Process(host, pid, head.partition("(")[2], int(fields[1]), int(fields[19]), int(fields[3])))
    return found


def find_daemon(processes: list[Process], name: str) -> Process | None:
    """The host's own daemon of that name: root's, and not one inside a container."""
    return next((each for each in processes if each.name == name and each.uid() == 0 and not each.container()), None)
