"""What a container can reach of its host. Its mounts are compared by file system, so no link or other path hides one."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..._core import blocks
from ..._core.blocks import Mount, is_under
from ..._core.host import Host, Unreadable
from ..._core.processes import Process
from .powers import NET_ADMIN, SYS_PTRACE, Powers

# Any part of these is the host's own.
SYSTEM = (
    *("/etc", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/boot", "/root/.ssh", "/var/spool/cron", "/opt/cni"),
    *("/var/lib/dpkg", "/var/lib/rpm", "/var/lib/gpusec", "/var/log/audit", "/var/log/journal", "/opt/rocm"),
    *("/run/systemd/system", "/run/udev/rules.d", "/run/cdi"),
)
# Containers are given parts of these as a matter of course, so only the whole counts.
WHOLES = (
    *("/dev", "/home", "/root/.bashrc", "/root/.profile", "/sys/fs/cgroup", "/var/lib/docker/containers"),
    *("/var/lib/containerd", "/var/lib/containers/storage", "/var/lib/kubelet/pods", "/var/lib/kubelet/pki"),
    "/var/lib/rancher",
)
# Through these, root starts any program with systemd or Slurm.
ROOTS_SOCKETS = ("/run/systemd/private", "/run/dbus/system_bus_socket", "/run/munge/munge.socket.2")
RUNTIMES = ("dockerd", "containerd", "crio", "podman", "buildkitd")
USUAL_SOCKETS = ("/var/run/docker.sock", "/run/containerd/containerd.sock")
RUNTIME_SOCKET = re.compile(r"/(docker|containerd|podman|crio|cri-dockerd|buildkitd)\.sock$|/(lxd|incus)/unix\.socket$")
LISTENER = re.compile(r"(?m) 00010000 \w+ \w+ +(\d+) (/.*)$")
ESCAPES = {
    2: "DAC_READ_SEARCH",
    16: "SYS_MODULE",
    17: "SYS_RAWIO",
    21: "SYS_ADMIN",
    22: "SYS_BOOT",
    32: "MAC_OVERRIDE",
    33: "MAC_ADMIN",
    39: "BPF",
}
# By their names in /proc/devices: raw commands to disks, flash chips, the BMC and the processor.
RAW_DRIVERS = re.compile(r"(?m)^ *(\d+) (?:sg|bsg|nvme|nvme-generic|mtd|ipmidev|cpu/msr)$")
# /dev/mem, /dev/kmem and /dev/port.
MEMORY_MAJOR, MEMORY_MINORS = 1, (1, 2, 4)
ANY = (None, -1)


class Place(NamedTuple):
    path: str
    number: str
    in_file_system: str


def _moved(path: str, old: str, new: str) -> str:
    return posixpath.normpath(posixpath.join(new, posixpath.relpath(path, old)))


def _shown_by(table: list[Mount], mount: Mount, inner: str) -> bool:
    """Whether that path of its file system is within the mount, and under no other."""
    return is_under(inner, mount.root) and blocks.mount_of(table, _moved(inner, mount.root, mount.point)) is mount


class Reach:
    """The host's side, which is read once for all containers."""

    def __init__(self, host: Host, processes: list[Process], stores: Iterable[str]) -> None:
        self.host, self.processes, self.stores = host, processes, stores

    @functools.cached_property
    def _table(self) -> list[Mount]:
        return blocks.mounts(self.host)

    def _places(self, paths: Iterable[str]) -> list[Place]:
        mounts = {path: blocks.mount_of(self._table, path) for path in map(self.host.real_path, paths)}
        return [Place(path, each.number, _moved(path, each.point, each.root)) for path, each in mounts.items()]

    @functools.cached_property
    def _system(self) -> list[Place]:
        below = [each.point for each in self._table if any(is_under(each.point, folder) for folder in SYSTEM)]
        return self._places([*SYSTEM, *below])

    @functools.cached_property
    def _wholes(self) -> list[Place]:
        return self._system + self._places([*WHOLES, *self.stores])

    @functools.cached_property
    def _roots_sockets(self) -> list[Place]:
        return self._places(filter(self.host.exists, ROOTS_SOCKETS))

    @functools.cached_property
    def _runtimes(self) -> list[Place]:
        held = {file for each in self.processes if each.name in RUNTIMES for file in each.open_files()}
        paths = [
            path
            for inode, path in LISTENER.findall(self.host.read("/proc/net/unix") or "")
            if RUNTIME_SOCKET.search(path) or (f"socket:[{inode}]" in held and not path.endswith("/metrics.sock"))
        ]
        return self._places(filter(self.host.exists, [*USUAL_SOCKETS, *paths]))

    @staticmethod
    def _mounted(table: list[Mount], mounts: Iterable[Mount], places: list[Place]) -> list[str]:
        return [
            place.path
            for mount in mounts
            for place in places
            if place.number == mount.number and _shown_by(table, mount, place.in_file_system)
        ]

    def sockets(self, table: list[Mount]) -> list[str]:
        """A read-only mount does not keep anyone from a socket."""
        return sorted(set(self._mounted(table, table, self._runtimes)))

    def _files(self, table: list[Mount], powers: Powers) -> Iterator[str]:
        for mount in (each for each in table if each.is_writable):
            parts = [
                _moved(mount.root, place.in_file_system, place.path)
                for place in self._system
                if place.number == mount.number
                and is_under(mount.root, place.in_file_system)
                and _shown_by(table, mount, mount.root)
            ]
            yield from list(filter(powers.may_write, parts + self._mounted(table, [mount], self._wholes)))[:1]
            # Each mount of these has a number of its own, and the same kernel behind it.
            if powers.is_root and mount.type == "proc" and _shown_by(table, mount, "/sys/kernel/core_pattern"):
                yield "/proc/sys"
            if powers.is_root and mount.type == "sysfs" and _shown_by(table, mount, mount.root):
                yield "/sys"

    def _is_raw(self, rule: dict[str, Any]) -> bool:
        major, minor = rule.get("major"), rule.get("minor")
        if rule.get("type") != "c" or major in ANY:
            return True
        if major == MEMORY_MAJOR:
            return minor in (*ANY, *MEMORY_MINORS)
        return str(major) in RAW_DRIVERS.findall((self.host.read("/proc/devices") or "").partition("Block")[0])

    def _devices(self, spec: dict[str, Any]) -> Iterator[str]:
        """The kernel does not show its rules for devices, so these are the ones that it was given."""
        for rule in (spec["linux"].get("resources") or {}).get("devices") or ():
            if rule.get("allow") and "w" in (rule.get("access") or "w") and self._is_raw(rule):
                numbers = ":".join("*" if rule.get(part) in ANY else str(rule[part]) for part in ("major", "minor"))
                yield f"has the device {rule.get('type') or 'a'} {numbers}"

    def routes(self, table: list[Mount], powers: Powers, spec: dict[str, Any] | None) -> Iterator[str]:
        if held := [name for bit, name in ESCAPES.items() if powers.capabilities >> bit & 1]:
            yield f"holds {' '.join(held)}"
        # Even a read-only /proc leads to each process's files.
        procs = {each.number for each in self._table if each.point == "/proc" and each.type == "proc"}
        sees_processes = powers.shares("pid") or any(each.number in procs and each.root == "/" for each in table)
        if sees_processes and (powers.is_root or powers.capabilities & SYS_PTRACE):
            yield "controls the host's processes"
        if powers.shares("net") and powers.capabilities & NET_ADMIN:
            yield "controls the host's network"
        yield from (f"can write {path}" for path in self._files(table, powers))
        sockets = self.sockets(table) + (self._mounted(table, table, self._roots_sockets) if powers.is_root else [])
        yield from (f"can use {path}" for path in sockets if powers.may_write(path))
        if spec and powers.shares("user"):
            yield from self._devices(spec)
        elif powers.is_root and not spec:
            raise Unreadable("no runtime tells which devices it may use")
