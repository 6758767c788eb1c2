"""Finding the file that an audit record names. The record has its inode, and not its size."""

from __future__ import annotations

import contextlib
import os
import posixpath
import queue
import stat
import threading
import time

from ..._core.host import Host, Unreadable
from ..._core.models import folders
from ..._core.state import models
from .opens import Open

PATIENCE_SECONDS, LISTING_SECONDS, LISTING_AGE_SECONDS = 5, 3, 60
# A path on the host, or as the program wrote it, and the size in bytes.
Found = tuple[str, "int | None"]


class Finder:
    """It looks in a thread of its own, so that a dead mount holds no alert back."""

    def __init__(self, host: Host, watched: list[str]) -> None:
        self.host, self.watched = host, [models.FOLDERS_ANCHOR, *watched]
        self._listed: dict[tuple[int, int], Found] = {}
        self._listed_at = -float(LISTING_AGE_SECONDS)
        self._thread: threading.Thread | None = None

    def _by_name(self, seen: Open) -> Found | None:
        """The name may lead elsewhere by now."""
        for root in ("", f"/proc/{seen.pid}/root"):
            with contextlib.suppress(OSError, ValueError):
                info = os.stat(self.host.path(f"{root}/{seen.name}"))
                if (info.st_dev, info.st_ino) == (seen.device, seen.inode):
                    return posixpath.normpath(seen.name) if root else self.host.real_path(seen.name), info.st_size
        return None

    def _list(self) -> None:
        """Seldom, since every host of a large job would otherwise list the same shared folder."""
        listed = {}
        for folder in self.watched:
            with contextlib.suppress(Unreadable, OSError), folders.entered(self.host, folder) as real:
                for path, info in folders.Walk(self.host, real, LISTING_SECONDS).entries():
                    if stat.S_ISREG(info.st_mode):
                        # On btrfs the record has another device number than stat gives.
                        listed[info.st_dev, info.st_ino] = listed[0, info.st_ino] = (path, info.st_size)
        self._listed, self._listed_at = listed, time.monotonic()

    def _look(self, seen: Open) -> Found:
        if found := self._by_name(seen):
            return found
        if time.monotonic() - self._listed_at >= LISTING_AGE_SECONDS:
            self._list()
        return self._from_listing(seen)

    def _from_listing(self, seen: Open) -> Found:
        return self._listed.get((seen.device, seen.inode)) or self._listed.get((0, seen.inode)) or (seen.name, None)

    def find(self, seen: Open) -> Found:
        if not self._thread or not self._thread.is_alive():
            answers: queue.SimpleQueue[Found] = queue.SimpleQueue()
            self._thread = threading.Thread(target=lambda: answers.put(self._look(seen)), daemon=True)
            self._thread.start()
            self._thread.join(PATIENCE_SECONDS)
            if not answers.empty():
                return answers.get()
        return self._from_listing(seen)
