"""Reading the control groups that containment froze."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ..host import Host
from ..text import pairs


def members(host: Host, group: str) -> list[int]:
    """The processes in it, at any depth. One of another PID namespace shows as 0, which is no process."""
    found = []
    for folder, _children, _files in os.walk(host.path(group)):
        found += (host.read(f"/{os.path.relpath(folder, host.root)}/cgroup.procs") or "").split()
    return [pid for pid in map(int, found) if pid > 0]


def is_frozen(host: Host, group: str) -> bool:
    return pairs(host.read(f"{group}/cgroup.events") or "", None).get("frozen") == "1"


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
