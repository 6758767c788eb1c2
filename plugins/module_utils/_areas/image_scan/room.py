"""A full disk ends jobs, and a kubelet evicts pods well before that."""

from __future__ import annotations

import posixpath
import shutil

from ..._core.host import Host, Unreadable


class NoRoom(Unreadable):
    """Nothing was written, so asking again costs nothing."""


def is_enough(host: Host, folder: str, size: int, keep_percent: int) -> bool:
    while folder != "/" and not host.exists(folder):
        folder = posixpath.dirname(folder) or "/"
    disk = shutil.disk_usage(host.path(folder))
    return disk.free - size >= disk.total * keep_percent / 100


def require(host: Host, folder: str, size: int, keep_percent: int, what: str) -> None:
    if not is_enough(host, folder, size, keep_percent):
        raise NoRoom(f"a copy of {what} would leave less than {keep_percent}% free in {folder}")
