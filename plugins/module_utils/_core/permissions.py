"""Who, besides root, can really open or replace a path: by owner, group, mode, access control list and the folders above."""

from __future__ import annotations

import contextlib
import functools
import grp
import os
import posixpath
import re
import stat
import struct
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from . import blocks
from .access.accounts import Account, local_accounts, look_up, rows, sources
from .host import Host, Unreadable
from .processes import Process, user_name
from .text import pairs

ROOT = 0
READ, WRITE, SEARCH = 4, 2, 1
# In place of a name, where an account needs no group and no entry of its own.
ANYONE = "anyone"
BY_OWNER, BY_LIST, BY_MODE = "as owner", "by an access control list", "by the mode"
NAMED_USER, OWNING_GROUP, NAMED_GROUP = 2, 4, 8
MOST_LINKS, PASSWD_FIELDS = 40, 7


class _Node(NamedTuple):
    """A file or folder, and the bits that are needed of it."""

    info: os.stat_result
    users: dict[int, int]
    groups: dict[int, int]
    needed: int

    def admits(self, uid: int, gids: Collection[int]) -> str | None:
        """How, in the order that the kernel decides. An owner can always change the mode."""
        if uid == self.info.st_uid:
            return BY_OWNER
        if uid in self.users:
            return BY_LIST if self.has(self.users[uid]) else None
        if not (own := [gid for gid in self.groups if gid in gids]):
            return BY_MODE if self.has(self.info.st_mode) else None
        able = [gid for gid in own if self.has(self.groups[gid])]
        return None if not able else f"in group {group_name(self.info.st_gid)}" if self.info.st_gid in able else BY_LIST

    def has(self, bits: int) -> bool:
        return bits & self.needed == self.needed

    def telling_groups(self) -> list[int]:
        is_alike = all(self.has(bits) == self.has(self.info.st_mode) for bits in self.groups.values())
        return [] if is_alike else list(self.groups)


def group_name(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)


class Permissions:
    """One look at a host's accounts. Each answer gives the accounts by name, and how each gets there."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self._members = functools.cache(self._find_members)
        self._node = functools.cache(self._read_node)

    @functools.cached_property
    def _mounts(self) -> list[blocks.Mount]:
        return blocks.mounts(self.host)

    def _read_node(self, path: str, needed: int) -> _Node | None:
        if not (info := self.host.stat(path)):
            return None
        mask = info.st_mode >> 3 & 7
        users, groups = {}, {info.st_gid: mask}
        # The kernel ignores a list whose mask is empty.
        with contextlib.suppress(OSError):
            listed = os.getxattr(self.host.path(path), "system.posix_acl_access")[4:] if mask else b""
            for tag, bits, number in struct.iter_unpack("<HHI", listed):
                if tag == NAMED_USER:
                    users[number] = bits & mask
                elif tag == OWNING_GROUP:
                    groups[info.st_gid] = bits & mask
                elif tag == NAMED_GROUP:
                    groups[number] = groups.get(number, 0) | bits & mask
        return _Node(info, users, groups, needed)

    def _way(self, real_path: str, needed: int) -> list[_Node]:
        """The folders down to it, and itself. Empty if it is absent."""
        folders = [real_path[: each.start()] or "/" for each in re.finditer("/(?=.)", real_path)]
        last = self._node(real_path, needed)
        return [*filter(None, (self._node(each, SEARCH) for each in folders)), last] if last else []

    def _ways(self, path: str, needed: int) -> list[list[_Node]]:
        """A hard link or a bind mount can lead around a closed folder."""
        real = self.host.real_path(path)
        way = self._way(real, needed)
        if all(each.has(each.info.st_mode) and not each.users and not each.telling_groups() for each in way[:-1]):
            return [way] if way else []
        info = way[-1].info
        if info.st_nlink > 1 and not stat.S_ISDIR(info.st_mode):
            return [way[-1:]]
        device = f"{os.major(info.st_dev)}:{os.minor(info.st_dev)}"
        ways = [way]
        for source, point in ((each.root, each.point) for each in self._mounts if each.number == device):
            # The table gives a mount's source from its file system's root, which may be mounted anywhere above.
            starts = [each.end() for each in re.finditer(re.escape(source.rstrip("/")) + "(?=/|$)", real)]
            for other in {point.rstrip("/") + real[start:] for start in starts} - {real}:
                with contextlib.suppress(OSError):
                    ways += [self._way(other, needed)] * os.path.samestat(os.lstat(self.host.path(other)), info)
        return ways

    def from_directory(self, database: str, *key: str) -> list[list[str]]:
        """From each source that is no local file. One may extend a local group, by having a group of its number."""
        said = [
            self.host.run(["getent", "-s", source, database, *key]).stdout
            for source in sorted(sources(self.host, database))
        ]
        return [row.split(":") for text in said for row in text.splitlines() if row.count(":") > 2]

    @functools.cached_property
    def accounts(self) -> dict[str, Account]:
        listed = [row for row in self.from_directory("passwd") if len(row) == PASSWD_FIELDS]
        found = {row[0]: Account(row[0], int(row[2]), int(row[3]), row[5], row[6]) for row in listed}
        return {**found, **local_accounts(self.host)}

    @functools.cached_property
    def _running(self) -> list[tuple[Process, int, list[str]]]:
        """A process keeps a group that its account has left, and a service may be given one that no file shows."""
        found = []
        for pid in filter(str.isdigit, self.host.required_names("/proc")):
            info = self.host.stat(f"/proc/{pid}")
            if not info or info.st_uid == ROOT:
                continue
            status = pairs(self.host.read(f"/proc/{pid}/status") or "")
            uids = [int(each) for each in status.get("Uid", "").split()]
            # Root's programs borrow other uids: sudo reads its rules as uid 1 in root's group.
            if uids and 0 not in uids:
                gids = f"{status.get('Gid', '')} {status.get('Groups', '')}".split()
                found.append((Process(self.host, int(pid), "", 0, 0), uids[1], gids))
        return found

    def _find_members(self, gid: int) -> set[int]:
        groups = [*rows(self.host, "/etc/group", 4), *self.from_directory("group", str(gid))]
        names = {name for row in groups if row[2] == str(gid) for name in row[3].split(",") if name}
        with contextlib.suppress(KeyError):
            names.update(grp.getgrgid(gid).gr_mem if self.host.root == "/" else ())
        # Enterprise Linux gives root's group to accounts such as `halt`, as which nothing runs.
        members = [each for each in self.accounts.values() if each.gid == gid and each.has_shell]
        members += filter(None, (self.accounts.get(name) or look_up(name) for name in names))
        running = {uid for process, uid, gids in self._running if str(gid) in gids and not process.container()}
        return {each.uid for each in members} | running

    def _name(self, uid: int) -> str:
        return self._names.get(uid) or user_name(uid)

    @functools.cached_property
    def _names(self) -> dict[int, str]:
        return {each.uid: each.name for each in reversed(self.accounts.values())}

    def _admitted(self, way: list[_Node]) -> dict[str, str]:
        if all(each.admits(-1, ()) for each in way):
            return {ANYONE: BY_MODE}
        # Whoever none of these names fares as a stranger does.
        members = {gid: self._members(gid) for each in way for gid in each.telling_groups()}
        named = {uid for each in way for uid in (each.info.st_uid, *each.users)}
        found = {}
        for uid in named.union(*members.values()) - {0, ROOT}:
            gids = [gid for gid, uids in members.items() if uid in uids]
            steps = [each.admits(uid, gids) or "" for each in way]
            if all(steps):
                found[self._name(uid)] = next((how for how in reversed(steps) if how != BY_MODE), BY_MODE)
        return found

    def users(self, path: str, needed: int) -> dict[str, str]:
        """Who can open it. Connecting to a socket needs WRITE."""
        return dict(sorted(each for way in self._ways(path, needed) for each in self._admitted(way).items()))

    def deciding_groups(self, path: str, needed: int) -> set[int]:
        """The groups whose members fare otherwise than a stranger, somewhere on the way."""
        return {gid for way in self._ways(path, needed) for each in way for gid in each.telling_groups()}

    def openers(self, device: str) -> dict[str, str]:
        """Who can open it in either way. That is all that an ioctl needs."""
        return {**self.users(device, READ), **self.users(device, WRITE)}

    def group(self, name: str) -> dict[str, str]:
        gids = [int(row[2]) for row in rows(self.host, "/etc/group", 4) if row[0] == name]
        return {self._name(uid): f"in group {name}" for gid in gids for uid in self._members(gid) - {0, ROOT}}

    def lets(self, path: str, needed: int, uid: int, gids: Collection[int]) -> bool:
        return uid == 0 or any(all(each.admits(uid, gids) for each in way) for way in self._ways(path, needed))

    def replacers(self, path: str) -> dict[str, str]:
        """Who can put something else at this path, through any folder or link on the way. It need not exist."""
        found: dict[str, str] = {}
        folder, ahead, links = "/", path.split("/"), 0
        while ahead:
            entry = posixpath.normpath(posixpath.join(folder, ahead.pop(0)))
            if not (way := self._way(folder, WRITE | SEARCH)):
                break
            if len(entry) <= len(folder):
                folder = entry
                continue
            is_there = os.path.lexists(self.host.path(entry))
            if is_there and way[-1].info.st_mode & stat.S_ISVTX:
                owners = {way[-1].info.st_uid, os.lstat(self.host.path(entry)).st_uid} - {0, ROOT}
                able = {self._name(uid): BY_OWNER for uid in owners}
            else:
                able = self._admitted(way)
            found.update({name: f"through {folder}, {how}" for name, how in able.items()})
            if not os.path.islink(self.host.path(entry)):
                folder = entry
            elif (links := links + 1) > MOST_LINKS:
                raise Unreadable(f"cannot read {path}: it has too many links")
            else:
                target = self.host.link(entry) or ""
                folder, ahead = "/" if target.startswith("/") else folder, [*target.split("/"), *ahead]
        return found

    def writers(self, path: str) -> dict[str, str]:
        """Who can change a file, or add to a folder, or replace either."""
        info = self.host.stat(path)
        needed = WRITE | SEARCH if info and stat.S_ISDIR(info.st_mode) else WRITE
        return {**self.replacers(path), **self.users(path, needed)}

    def writable(self, paths: Iterable[str]) -> Iterator[tuple[str, dict[str, str]]]:
        """Those of many files and folders that have writers. Of root's closed files in one folder, the first stands for all."""
        seen = set()
        for path in paths:
            try:
                info = os.lstat(self.host.path(path))
                # An access control list that gives write access shows in the group's bits.
                kind = "closed" if info.st_uid in (0, ROOT) and not info.st_mode & 0o022 else path
            except OSError:
                kind = "absent"
            if (like := (path.rpartition("/")[0], kind)) in seen:
                continue
            seen.add(like)
            target = self.host.stat(path)
            # Such as a link to /dev/null.
            is_device = target and stat.S_ISCHR(target.st_mode)
            if found := self.replacers(path) if is_device else self.writers(path):
                yield path, found
