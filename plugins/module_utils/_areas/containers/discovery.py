"""Which processes are containers, whichever runtime started them."""

from __future__ import annotations

import functools
import os
import re
import time
from typing import NamedTuple

from ..._core import blocks, systemd
from ..._core.host import Host, Unreadable
from ..._core.processes import Process

SHIM, NSPAWN = "containerd-shim", "systemd-nspawn"
# These hold every capability while they start a container, or a command in one.
STARTER = re.compile(r"runc(:\[.*)?|(memfd:)?crun.*|exe|\d+")
START_SECONDS = 10
# Users name the units below their own slice, so systemd is not asked about those.
SERVICE = re.compile(r"(?m)^(?!.*/user\.slice/).*?\.slice/(\w[^/\n]*\.service)|/(snap\.[^/\n]+)")


class Found(NamedTuple):
    id: str | None
    # The oldest comes first.
    members: list[Process]
    parent: Process | None


def namespace(host: Host, pid: int | str, kind: str) -> str | None:
    return host.link(f"/proc/{pid}/ns/{kind}")


def _has_the_hosts_root(host: Host, pid: int) -> bool:
    try:
        root = host.stat(f"/proc/{pid}/root")
        return not root or os.path.samestat(root, os.stat(host.root))
    except Unreadable:
        # A user's FUSE mount is closed even to root, but anyone may read a mount table.
        own, its = (blocks.mount_of(blocks.mounts(host, each), "/") for each in ("self", pid))
        return (own.number, own.root) == (its.number, its.root)


def _runs_an_images_program(process: Process) -> bool:
    """A daemon that has shut itself into a folder still runs the host's."""
    host, root = process.host, f"/proc/{process.pid}/root"
    try:
        program = host.link(f"/proc/{process.pid}/exe") or ""
        if program.endswith(" (deleted)"):
            return host.exists(f"{root}/bin") or host.exists(f"{root}/usr/bin")
        return host.exists(root + program.removeprefix((host.link(root) or "").rstrip("/") if program else ""))
    except Unreadable:
        return True


class _Search:
    def __init__(self, host: Host, processes: list[Process]) -> None:
        self.host = host
        self.by_pid = {each.pid: each for each in processes}
        self.is_confined = functools.cache(functools.partial(systemd.confines, host))
        self.found: list[Found] = []
        # By a member's process id, a named control group, and a root. None is for what is being started.
        self.known: dict[object, Found | None] = {}

    def _named_group(self, process: Process) -> tuple[str, str] | None:
        """Where its control group is, and the id in that. A user can copy an id, but not to the same place."""
        found = process.container()
        if not found:
            return None
        above, _found, below = next(each for each in process.control_groups() if found in each).partition(found)
        # Podman names the unit of a health check after the container.
        return None if re.fullmatch(r"[^/]*\.service", below) else (above, found)

    def _is_contained(self, process: Process, parent: Process | None) -> bool:
        if parent and parent.name in (SHIM, NSPAWN, "conmon"):
            return namespace(self.host, process.pid, "mnt") not in (None, namespace(self.host, parent.pid, "mnt"))
        if _has_the_hosts_root(self.host, process.pid) or not _runs_an_images_program(process):
            return False
        unit = SERVICE.search("\n".join(process.control_groups()))
        return not (unit and self.is_confined(unit[1] or unit[2]))

    def _root(self, process: Process) -> object:
        try:
            return namespace(self.host, process.pid, "mnt") or process.pid, self.host.link(f"/proc/{process.pid}/root")
        except Unreadable:
            return (process.pid,)

    def place(self, process: Process) -> None:
        parent, is_a_child = self.by_pid.get(process.parent), process.parent in self.known
        group = None if is_a_child else self._named_group(process)
        if not (is_a_child or group or self._is_contained(process, parent)):
            return
        found = self.known.get(process.parent if is_a_child else group or self._root(process))
        is_starting = STARTER.fullmatch(process.name) and time.time() - process.started() < START_SECONDS
        if is_starting or (is_a_child and not found):
            self.known[process.pid] = None
            return
        if not found:
            found = self.known[group] = self.known[self._root(process)] = Found(group and group[1], [], parent)
            self.found.append(found)
        elif not (is_a_child or group) and process.control_groups() != found.members[0].control_groups():
            # It came from the host, as with nsenter.
            return
        found.members.append(process)
        self.known[process.pid] = found


def containers(host: Host, processes: list[Process]) -> list[Found]:
    search = _Search(host, processes)
    for process in sorted(processes, key=lambda each: each.start_ticks):
        try:
            search.place(process)
        except Unreadable:
            search.found.append(Found(None, [process], None))
    return search.found
