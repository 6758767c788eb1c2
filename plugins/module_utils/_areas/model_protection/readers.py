"""Who can read the files of a model folder, and may not."""

from __future__ import annotations

import contextlib
import os
import posixpath
import stat
import struct
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from ..._core import blocks, permissions
from ..._core.access import directory
from ..._core.access.accounts import find, local_accounts, rows
from ..._core.host import Host
from ..._core.models import decoys, folders
from ..._core.permissions import ANYONE, READ, SEARCH, Permissions, group_name
from . import users
from .evidence import Readers
from .strays import LEAST_BYTES

# On these the modes and POSIX lists that a client sees are what the server goes by.
TELLING = ("nfs", "lustre", "ceph", "beegfs", "wekafs", "virtiofs")
NFS_LIST, POSIX_LIST = "system.nfs4_acl", "system.posix_acl_access"
MOST_SHOWN = 20


def _attribute(host: Host, path: str, name: str) -> bytes:
    with contextlib.suppress(OSError):
        return os.getxattr(host.path(path), name, follow_symlinks=False)
    return b""


def names_somebody(nfs_list: bytes) -> bool:
    """Whether an NFSv4 access control list allows anything to another than OWNER@, GROUP@ and EVERYONE@."""
    place = 4
    while place < len(nfs_list):
        kind, _flags, _mask, length = struct.unpack_from(">4I", nfs_list, place)
        if kind == 0 and not nfs_list[place + 16 : place + 16 + length].endswith(b"@"):
            return True
        place += 16 + (length + 3) // 4 * 4
    return False


class Examination:
    def __init__(self, host: Host, real: str, settings: dict[str, Any]) -> None:
        self.host, self.real, self.settings = host, real, settings
        self.permissions, self.mounts = Permissions(host), blocks.mounts(host)
        self.walk = folders.Walk(host, real, min(settings["seconds"], host.timeout))
        self.has_nfs = any(each.type == "nfs4" for each in self._own_mounts())
        self.files = 0

    def _own_mounts(self) -> list[blocks.Mount]:
        below = [each for each in self.mounts if blocks.is_under(each.point, self.real)]
        return [blocks.mount_of(self.mounts, self.real), *below]

    def _rights(self, path: str, info: os.stat_result) -> tuple[object, ...]:
        if self.has_nfs and names_somebody(_attribute(self.host, path, NFS_LIST)):
            self.walk.gaps.append(f"{path} has an NFSv4 access control list, which only its server can judge")
        return info.st_uid, info.st_gid, info.st_mode, _attribute(self.host, path, POSIX_LIST)

    def _note_link(self, path: str) -> None:
        target = self.host.real_path(path)
        if not any(blocks.is_under(target, self.host.real_path(each)) for each in (self.real, *self.settings["dirs"])):
            info = self.host.stat(target)
            if info and (stat.S_ISDIR(info.st_mode) or info.st_size >= LEAST_BYTES):
                self.walk.gaps.append(f"{path} leads to {target}, which is in no model folder")

    def samples(self) -> Iterator[tuple[str, bool]]:
        """A file for each mix of rights, its own and its folders'. With each, whether it also has a name elsewhere."""
        # What is mounted elsewhere too can be reached around its folders.
        bound = {posixpath.basename(each.root) for each in self.mounts}
        above = {self.real: frozenset([self._rights(self.real, os.stat(self.host.path(self.real)))])}
        for parent in map(str, PurePosixPath(self.real).parents):
            self._rights(parent, os.stat(self.host.path(parent)))
        seen = set()
        linked: dict[tuple[int, int], list[Any]] = {}
        for path, info in self.walk.entries():
            if stat.S_ISLNK(info.st_mode):
                self._note_link(path)
                continue
            folder, name = posixpath.split(path)
            rights = (*self._rights(path, info), path if name in bound else "")
            if stat.S_ISDIR(info.st_mode):
                above[path] = above[folder] | {rights}
            elif stat.S_ISREG(info.st_mode):
                self.files += not decoys.is_decoy(info)
                if info.st_nlink > 1:
                    linked.setdefault((info.st_dev, info.st_ino), [path, rights, info.st_nlink])[2] -= 1
                if (above[folder], rights) not in seen and not decoys.is_decoy(info):
                    seen.add((above[folder], rights))
                    yield path, False
        if not self.walk.gaps:
            yield from {rights: (path, True) for path, rights, elsewhere in linked.values() if elsewhere}.values()
        if not seen:
            yield self.real, False

    def _readers(self, path: str, is_linked_elsewhere: bool) -> dict[str, str]:
        able = self.permissions.users(path, READ)
        if os.stat(self.host.path(path)).st_nlink > 1 and path != self.real and not is_linked_elsewhere:
            inside = self.permissions.users(posixpath.dirname(path), SEARCH)
            able = inside if ANYONE in able else {name: how for name, how in able.items() if {name, ANYONE} & {*inside}}
        return {name: how + ", through a hard link" * is_linked_elsewhere for name, how in able.items()}

    def _unlisted_groups(self, path: str) -> dict[str, str]:
        """A directory does not list those whose primary group it is. So a group that lets in must be named as a whole."""
        if not self.settings["has_directory"]:
            return {}
        named = (directory.group(name[1:]) for name in self.settings["readers"] if name[0] == "%")
        local = {int(row[2]): row[0] for row in rows(self.host, "/etc/group", 4) if row[2].isdigit()}
        private = {each.gid for each in local_accounts(self.host).values() if local.get(each.gid) == each.name}
        allowed = {gid for gid, name in local.items() if f"%{name}" in self.settings["readers"]}
        allowed |= {each.gid for each in named if each} | private | {0, permissions.ROOT}
        gids = self.permissions.deciding_groups(path, READ) - allowed
        if self.permissions.lets(path, READ, -1, ()) or not self.permissions.lets(path, READ, -1, gids):
            return {}
        self.walk.gaps += [
            f"the group {local[gid]} can read {path}, and may be the primary one of accounts in the directory"
            for gid in gids & local.keys()
        ]
        return {f"the group {group_name(gid)}": "of the directory" for gid in gids - local.keys()}

    def _may_read(self, name: str) -> bool:
        account, listed = find(self.host, name), self.settings["readers"]
        uid = account.uid if account else int(name) if name.isdigit() else None
        if uid is None:
            return False
        in_files = (name in self.permissions.group(each[1:]) for each in listed if each[0] == "%")
        is_owner = uid == os.stat(self.host.path(self.real)).st_uid
        return is_owner or name in listed or any(in_files) or users.is_among(uid, listed)

    def result(self) -> Readers:
        able: dict[str, list[str]] = {}
        for path, is_linked_elsewhere in list(self.samples()):
            found = {**self._readers(path, is_linked_elsewhere), **self._unlisted_groups(path)}
            able = {**{name: [how, path] for name, how in found.items()}, **able}
        gaps = self.walk.gaps + [
            f"the server of {each.point} ({each.type}) decides who reads it"
            for each in self._own_mounts()
            if folders.is_remote(each) and not each.type.startswith(TELLING)
        ]
        strangers = [name for name in sorted(able) if name == ANYONE or not self._may_read(name)]
        return {
            "strangers": {name: able[name] for name in strangers[:MOST_SHOWN]},
            "files": self.files,
            "gaps": gaps[:MOST_SHOWN],
        }


def examine(host: Host, folder: str, settings: dict[str, Any]) -> Readers:
    # First, since asking SSSD needs root's own rights.
    has_directory, silence = bool(directory.sources(host)), directory.why_silent(host)
    with folders.entered(host, folder) as real:
        found = Examination(host, real, {**settings, "has_directory": has_directory}).result()
    found["gaps"] += [f"groups cannot be listed, since {silence}"] * bool(silence)
    return found
