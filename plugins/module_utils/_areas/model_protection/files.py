"""Finding the file that an audit record names. The record has its inode, and not its size."""

from __future__ import annotations

import contextlib
import functools
import os
import posixpath
import stat
import time
from typing import Optional

from ..._core.host import Host
from ..._core.models import folders
from ..._core.parallel import side_by_side
from ..._core.state import models
from .opens import Open

PATIENCE_SECONDS, LISTING_SECONDS, LISTING_AGE_SECONDS = 5, 3, 60
# A path on the host, or as the program wrote it, and the size in bytes.
Found = tuple[str, Optional[int]]


class Finder:
    """It looks in other threads, so that a dead mount holds an alert back by seconds at most."""

    def __init__(self, host: Host, watched: list[str]) -> None:
        self.host, self.watched = host, [models.FOLDERS_ANCHOR, *watched]
        self._listed: dict[str, dict[tuple[int, int], Found]] = {}
        self._listed_at = -float(LISTING_AGE_SECONDS)

    def _by_name(self, seen: Open) -> Found | None:
        """The name may lead elsewhere by now."""
        for root in ("", f"/proc/{seen.pid}/root"):
            with contextlib.suppress(OSError, ValueError):
                info = os.stat(self.host.path(f"{root}/{seen.name}"))
                if (info.st_dev, info.st_ino) == (seen.device, seen.inode):
                    return posixpath.normpath(seen.name) if root else self.host.real_path(seen.name), info.st_size
        return None

    def _list(self, folder: str) -> None:
        listed: dict[tuple[int, int], Found] = {}
        with folders.entered(self.host, folder) as real:
            for path, info in folders.Walk(self.host, real, LISTING_SECONDS).entries():
                if stat.S_ISREG(info.st_mode):
                    # On btrfs the record has another device number than stat gives.
                    listed[info.st_dev, info.st_ino] = listed[0, info.st_ino] = (path, info.st_size)
        self._listed[folder] = listed

    def find(self, seen: Open) -> Found:
        named = side_by_side({seen.name: lambda: self._by_name(seen)}, PATIENCE_SECONDS)[seen.name]
        if isinstance(named, tuple):
            return named
        # Seldom, since every host of a large job would otherwise list the same shared folder.
        if time.monotonic() - self._listed_at >= LISTING_AGE_SECONDS:
            side_by_side({each: functools.partial(self._list, each) for each in self.watched}, PATIENCE_SECONDS)
            self._listed_at = time.monotonic()
        keys, listings = ((seen.device, seen.inode), (0, seen.inode)), list(self._listed.values())
        return next((each[key] for key in keys for each in listings if key in each), (seen.name, None))
