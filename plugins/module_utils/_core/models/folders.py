"""Getting into a model folder, and listing folders within a time limit. No file is opened."""

from __future__ import annotations

import collections
import contextlib
import os
import posixpath
import stat
import time
from collections.abc import Callable, Iterator

from .. import blocks
from ..host import NETWORK_FILE_SYSTEMS, Host, Unreadable
from ..volumes import tables

Entry = tuple[str, os.stat_result]
# Every program's start would be a record, and a decoy there would be read by AIDE.
SYSTEM: tuple[str, ...] = (
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/lib",
    "/lib64",
    "/proc",
    "/sbin",
    "/sys",
    "/var/log",
    "/var/lib/gpusec",
)
SYSTEM += tuple(
    f"/usr/{name}" for name in ("bin", "sbin", "lib", "lib64", "libexec", "local/bin", "local/sbin", "local/lib")
)


def system_overlap(folder: str) -> str | None:
    overlaps = (each for each in SYSTEM if blocks.is_under(each, folder) or blocks.is_under(folder, each))
    return None if folder.startswith("/dev/shm/") else next(overlaps, None)


def is_remote(mount: blocks.Mount) -> bool:
    return mount.type.startswith(NETWORK_FILE_SYSTEMS)


def located(host: Host, folder: str) -> str:
    """Its real path. The empty folder beneath a missing mount says nothing of the models."""
    real = host.real_path(folder)
    if system_overlap(real):
        raise Unreadable(f"{folder} leads to {real}, which is the system's")
    info = host.stat(real)
    mounted = {each.point for each in blocks.mounts(host)}
    for fields in tables.entries(host, tables.FSTAB):
        point = posixpath.normpath(blocks.unescaped(fields[1]))
        is_on_the_way = point.startswith("/") and blocks.is_under(real, point) and "noauto" not in fields[3].split(",")
        if is_on_the_way and point != "/" and host.real_path(point) not in mounted:
            raise Unreadable(f"{point} is in /etc/fstab, and is not mounted")
    if not info or not stat.S_ISDIR(info.st_mode):
        raise Unreadable(f"{folder} is not a folder" if info else f"{folder} does not exist")
    return real


def acting_owner(host: Host, real: str) -> tuple[int, int] | None:
    """A file server takes root for nobody, so there root acts as the folder's owner and group."""
    if os.geteuid() or not is_remote(blocks.mount_of(blocks.mounts(host), real)):
        return None
    info = os.stat(host.path(real))
    return info.st_uid, info.st_gid


@contextlib.contextmanager
def entered(host: Host, folder: str) -> Iterator[str]:
    """Gives its real path. Only this thread's access to files changes."""
    real = located(host, folder)
    if not (owner := acting_owner(host, real)):
        yield real
        return
    # Not at the top: it is slow to import.
    import ctypes

    libc = ctypes.CDLL(None)
    libc.setfsgid(owner[1])
    libc.setfsuid(owner[0])
    try:
        yield real
    finally:
        libc.setfsuid(0)
        libc.setfsgid(os.getegid())


class Walk:
    """The entries below a folder, nearest first. It follows no link. `gaps` says what it did not see."""

    def __init__(self, host: Host, top: str, seconds: float) -> None:
        self.host, self.top, self.seconds = host, top, seconds
        self.gaps: list[str] = []

    def entries(
        self, skips: Callable[[str], bool] = lambda _path: False, enters: Callable[[Entry], bool] = lambda _entry: True
    ) -> Iterator[Entry]:
        """`skips` is asked before a path is touched at all."""
        deadline, waiting = time.monotonic() + self.seconds, collections.deque([self.top])
        while waiting:
            folder = waiting.popleft()
            for found in self._listing(folder):
                if time.monotonic() > deadline:
                    self.gaps.append(f"the search of {self.top} was cut short after {self.seconds:g} s, in {folder}")
                    return
                path = posixpath.join(folder, found.name)
                if not skips(path) and (info := self._info(path, found)):
                    yield path, info
                    if stat.S_ISDIR(info.st_mode) and enters((path, info)):
                        waiting.append(path)

    def _note(self, path: str, error: OSError) -> None:
        if not isinstance(error, (FileNotFoundError, NotADirectoryError)):
            self.gaps.append(f"cannot read {path}: {error.strerror}")

    def _listing(self, folder: str) -> Iterator[os.DirEntry[str]]:
        try:
            with os.scandir(self.host.path(folder)) as listing:
                yield from listing
        except OSError as error:
            self._note(folder, error)

    def _info(self, path: str, found: os.DirEntry[str]) -> os.stat_result | None:
        try:
            return found.stat(follow_symlinks=False)
        except OSError as error:
            self._note(path, error)
            return None
