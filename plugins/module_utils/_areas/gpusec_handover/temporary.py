"""Emptying temporary folders. It follows no link, enters no mount, and counts files without naming them."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from ..._core import blocks
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host
from ..._core.processes import is_person, list_processes

LOCAL = ("tmpfs", "ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "overlay")
# These hold nothing else, whatever their mode.
OF_MEMORY = ("hugetlbfs", "mqueue")
SECONDS = 4 * 3600
NAMES_AT_ONCE = 200


def vet(host: Host, folder: str) -> bool:
    """Whether the host has it."""
    info = host.stat(folder)
    if not info:
        return False
    kind = blocks.mount_of(blocks.mounts(host), host.real_path(folder)).type
    is_open_to_all = stat.S_ISDIR(info.st_mode) and info.st_mode & 0o1002 == 0o1002
    if host.real_path(folder) != folder:
        fault = f"leads through a link to {host.real_path(folder)}"
    elif kind not in LOCAL + OF_MEMORY:
        fault = f"is on {kind}, which other hosts may share"
    elif kind not in OF_MEMORY and not is_open_to_all:
        fault = "is not a temporary folder, which has mode 1777"
    else:
        return True
    raise Refused(f"{folder} {fault}. Fix gpusec_handover_temporary_folders.")


def in_use(host: Host) -> set[str]:
    """The paths that processes have open, mapped, bound or entered."""
    found = set(re.findall(r"(?m) (/.*)$", host.read("/proc/net/unix") or ""))
    for process in list_processes(host):
        folder = f"/proc/{process.pid}"
        found.update(filter(None, [host.link(f"{folder}/cwd"), *process.open_files()]))
        found.update(re.findall(r"(?m) (/.*)$", host.read(f"{folder}/maps") or ""))
    return found


def _parents(path: str) -> Iterator[str]:
    while (path := os.path.dirname(path)).strip("/"):
        yield path


class Sweep:
    def __init__(self, host: Host, keep: Sequence[str], own: Sequence[str]) -> None:
        """`own` has the folders of this run of Ansible, and those of lasting data."""
        self.host = host
        self.keep = keep
        self.own = set(own)
        self.mount_points = {each.point for each in blocks.mounts(host)}
        self.used = in_use(host)
        self.above = {parent for path in (*self.own, *self.mount_points, *self.used) for parent in _parents(path)}
        self.doomed: list[str] = []
        self.kept: list[str] = []

    def plan(self, folder: str, is_top: bool = True) -> None:
        for name in self.host.names(folder) or ():
            path = f"{folder}/{name}"
            try:
                info = os.lstat(self.host.path(path))
            except FileNotFoundError:
                continue
            # A tenant can give a file any name, but not a system account as its owner.
            is_listed = is_top and not is_person(info.st_uid) and any(fnmatchcase(name, each) for each in self.keep)
            is_folder = stat.S_ISDIR(info.st_mode)
            if path in self.own:
                continue
            if path in self.mount_points:
                self.kept.append(f"the mount {path}")
            elif is_listed and not (is_folder and info.st_mode & stat.S_IWOTH):
                continue
            elif is_folder and (is_listed or path in self.above or path in self.used):
                self.plan(path, is_top=False)
            elif path in self.used:
                self.kept.append("a file in use")
            else:
                self.doomed.append(path)


def clear(run: Enforcement, folder: str, keep: Sequence[str], own: Sequence[str]) -> str:
    host, sweep = run.host, Sweep(run.host, keep, own)
    sweep.plan(folder)
    if sweep.doomed and run.change(f"remove {len(sweep.doomed)} entries of {folder}"):
        for start in range(0, len(sweep.doomed), NAMES_AT_ONCE):
            paths = map(host.path, sweep.doomed[start : start + NAMES_AT_ONCE])
            host.run(["rm", "--recursive", "--force", "--one-file-system", "--", *paths], SECONDS)
        if left := sum(os.path.lexists(host.path(path)) for path in sweep.doomed):
            raise Refused(f"{left} entries of {folder} could not be removed. Look for immutable files, with lsattr.")
    kept = [
        f"{each} ({sweep.kept.count(each)})" if each.endswith("use") else each for each in dict.fromkeys(sweep.kept)
    ]
    return f"removed {len(sweep.doomed)} entries" + f"; kept {', '.join(kept[:10])}" * bool(kept)
