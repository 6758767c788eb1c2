"""Looking for weights outside the model folders, by name and size. No file is opened."""

from __future__ import annotations

import functools
import os
import posixpath
import re
import stat
from typing import Any

from ..._core import backing, blocks
from ..._core.host import Host
from ..._core.models import folders
from ..._core.parallel import failure, side_by_side
from ..._core.processes import user_name
from .evidence import Copy, Strays

LEAST_BYTES = 16 << 20
WEIGHTS = re.compile(
    r"(?i)(\.(safetensors|gguf|ggml|pth?|ckpt|onnx|onnx_data|nemo|distcp|keras|tflite)|(model|weights)[^/]*\.(bin|h5|msgpack))$"
)
# Packages' own files, and what is no storage at all.
SYSTEM = (
    "/proc",
    "/sys",
    "/boot",
    "/snap",
    *(f"/usr/{name}" for name in ("bin", "sbin", "lib", "lib64", "include", "src")),
)
NO_STORAGE = (
    *backing.VIEWS,
    *(
        "autofs",
        "squashfs",
        "binfmt_misc",
        "rpc_pipefs",
        "nfsd",
        "bpf",
        "tracefs",
        "debugfs",
        "hugetlbfs",
        "fuse.lxcfs",
    ),
)
MOST_SHOWN, GRACE_SECONDS = 20, 1


class Search:
    """Each file system has a thread, and is never touched by another's. A dead one then spoils only its own part."""

    def __init__(self, host: Host, settings: dict[str, Any]) -> None:
        self.host, self.settings = host, settings
        self.seconds = min(settings["seconds"], host.timeout)
        self.mounts = blocks.mounts(host)
        self.closed = {*SYSTEM, *settings["skip"], *settings["dirs"]}
        self.fenced = self.closed | {each.point for each in self.mounts}
        self.large: list[tuple[str, os.stat_result]] = []
        self.named_by_link: set[str] = set()
        self.models: dict[int, str] = {}
        self.model_places: list[tuple[int, int, str]] = []
        self.gaps: list[str] = []

    def tops(self) -> tuple[list[str], list[str]]:
        """Where to start, and the network file systems that are left out."""
        named, seen = self.settings["search"], set()
        tops: list[str] = []
        left_out: list[str] = []
        for mount in sorted(self.mounts, key=lambda each: (len(each.root), len(each.point))):
            is_below = any(blocks.is_under(mount.point, each) for each in named) and mount.point not in named
            if (
                not is_below
                or mount.type in NO_STORAGE
                or any(blocks.is_under(mount.point, each) for each in self.closed)
            ):
                continue
            if (mount.number, mount.root) not in seen and blocks.mount_of(self.mounts, mount.point) == mount:
                seen.add((mount.number, mount.root))
                (left_out if folders.is_remote(mount) else tops).append(mount.point)
        return [*named, *tops], left_out

    def search(self, top: str) -> None:
        walk = folders.Walk(self.host, self.host.real_path(top), self.seconds)
        if walk.top != top and any(each.point.startswith(f"{walk.top}/") for each in self.mounts):
            self.gaps.append(f"{top} is a link: name {walk.top}, so that what is mounted in it is searched too")
        for path, info in walk.entries(skips=self.fenced.__contains__):
            if stat.S_ISREG(info.st_mode) and info.st_size >= LEAST_BYTES:
                self.large.append((path, info))
            # Hugging Face's cache has the name on a link, and a digest on the file.
            elif stat.S_ISLNK(info.st_mode) and WEIGHTS.search(path):
                target = posixpath.join(posixpath.dirname(path), self.host.link(path) or "")
                self.named_by_link.add(posixpath.normpath(target))
        self.gaps += walk.gaps

    def list_models(self, folder: str) -> None:
        with folders.entered(self.host, folder) as real:
            self.closed.add(real)
            self.fenced.add(real)
            walk = folders.Walk(self.host, real, self.seconds)
            for path, info in walk.entries():
                if stat.S_ISREG(info.st_mode) and info.st_size >= LEAST_BYTES:
                    self.model_places.append((info.st_dev, info.st_ino, path if info.st_nlink > 1 else ""))
                    # Many unrelated files have a round size.
                    self.models.update({info.st_size: path} if info.st_size % 4096 else {})
        self.gaps += walk.gaps

    def copies(self) -> list[Copy]:
        """The same file, seen through a bind mount, is no copy. A hard link is one."""
        same = {(device, inode) for device, inode, linked in self.model_places if not linked}
        found: dict[tuple[int, int], Copy] = {}
        for path, info in sorted(self.large[:], key=lambda each: (-each[1].st_size, each[0])):
            is_named, file = WEIGHTS.search(path) or path in self.named_by_link, (info.st_dev, info.st_ino)
            is_inside = file in same or any(blocks.is_under(path, each) for each in self.closed.copy())
            if not is_inside and (is_named or info.st_size in self.models):
                like = "" if is_named else self.models[info.st_size]
                found.setdefault(
                    file, {"path": path, "bytes": info.st_size, "owner": user_name(info.st_uid), "like": like}
                )
        return list(found.values())


def find(host: Host, settings: dict[str, Any]) -> Strays:
    search = Search(host, settings)
    tops, left_out = search.tops()
    work = {top: functools.partial(search.search, top) for top in tops}
    work.update({folder: functools.partial(search.list_models, folder) for folder in settings["dirs"]})
    failures = [why for each in side_by_side(work, search.seconds + GRACE_SECONDS).values() if (why := failure(each))]
    copies = search.copies()
    return {
        "copies": copies[:MOST_SHOWN],
        "count": len(copies),
        "searched": settings["search"],
        "left_out": left_out[:MOST_SHOWN],
        "gaps": [*failures, *search.gaps][:MOST_SHOWN],
    }
