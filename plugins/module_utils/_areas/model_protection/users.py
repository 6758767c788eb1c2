"""Whom a uid stands for."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
from collections.abc import Collection

from ..._core.access.accounts import find, look_up, name_of
from ..._core.host import Host


def is_among(uid: int, listed: Collection[str]) -> bool:
    """`listed` has accounts and %groups, of the files or of the directory."""
    account = look_up(name_of(uid) or "")
    if not account:
        return False
    gids = set(os.getgrouplist(account.name, account.gid))
    for each in listed:
        with contextlib.suppress(KeyError):
            if grp.getgrnam(each[1:]).gr_gid in gids if each.startswith("%") else pwd.getpwnam(each).pw_uid == uid:
                return True
    return False


def owner_of(host: Host, uid: int) -> int:
    """A uid inside a user namespace belongs to the account that /etc/subuid gives its range to."""
    for row in (line.split(":") for line in (host.read("/etc/subuid") or "").splitlines()):
        is_range = len(row) == 3 and row[1].isdigit() and row[2].isdigit()
        # A directory's uids can lie in the ranges that useradd hands out.
        if is_range and 0 <= uid - int(row[1]) < int(row[2]) and not name_of(uid):
            account = find(host, row[0])
            return account.uid if account else int(row[0]) if row[0].isdigit() else uid
    return uid


def name(uid: int) -> str:
    return name_of(uid) or str(uid)
