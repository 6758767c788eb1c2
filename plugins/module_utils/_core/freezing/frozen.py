"""Reading the control groups that containment froze."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping
from typing import Any

from ..host import Host, Unreadable
from ..text import pairs


def is_gone(error: BaseException | None) -> bool:
    """The files of a group that is being removed give ENODEV, as when systemd clears up after the last process."""
    return isinstance(error, OSError) and error.errno in (errno.ENOENT, errno.ESRCH, errno.ENODEV)


def read(host: Host, path: str) -> str:
    """A file of a group. It is empty once the group has gone."""
    try:
        return (host.read(path) or "").strip()
    except Unreadable as error:
        if is_gone(error.__cause__):
            return ""
        raise


def members(host: Host, group: str) -> list[int]:
    """The processes in it, at any depth. One of another PID namespace shows as 0, which is no process."""
    found = []
    for folder, _children, _files in os.walk(host.path(group)):
        found += read(host, f"/{os.path.relpath(folder, host.root)}/cgroup.procs").split()
    return [pid for pid in map(int, found) if pid > 0]


def is_frozen(host: Host, group: str) -> bool:
    return pairs(read(host, f"{group}/cgroup.events"), None).get("frozen") == "1"


def stopped(host: Host, record: Mapping[str, Any]) -> dict[int, str]:
    """The state of each process that was stopped by a signal, if it is still the same process."""
    found = {}
    for pid, start_ticks in record["stopped"]:
        fields = (host.read(f"/proc/{pid}/stat") or "").rpartition(")")[2].split()
        if fields and int(fields[19]) == start_ticks and fields[0] != "Z":
            found[pid] = fields[0]
    return found


def alive(host: Host, record: Mapping[str, Any]) -> list[int]:
    return sorted({*stopped(host, record), *(pid for group in record["groups"] for pid in members(host, group))})


def running(host: Host, record: Mapping[str, Any]) -> list[str]:
    """What should be frozen, and is not."""
    groups = [group for group in record["groups"] if members(host, group) and not is_frozen(host, group)]
    return groups + [f"process {pid}" for pid, letter in stopped(host, record).items() if letter not in "Tt"]
