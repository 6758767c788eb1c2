"""Every account that the host or its directory lists, or that something names, and the groups that they are in."""

from __future__ import annotations

import contextlib
import grp
import os
from collections.abc import Iterable

from ..._core.access import accounts as local
from ..._core.permissions import Permissions


class Everyone:
    def __init__(self, permissions: Permissions) -> None:
        self.host, self.permissions = permissions.host, permissions
        self.accounts = dict(self.permissions.accounts)
        self.local, self.local_groups = local.local_accounts(self.host), local.rows(self.host, "/etc/group", 4)
        self.is_directory_listed = len(self.accounts) > len(self.local)
        # A directory's groups that show no member, as under SSSD's ignore_group_members.
        self.closed_groups: dict[str, int] = {}

    def add(self, names: Iterable[str]) -> None:
        """Most directories answer for a name, but give no list."""
        found = (local.look_up(name) for name in names if name not in self.accounts)
        self.accounts.update({each.name: each for each in found if each})

    def _groups(self, key: str) -> list[list[str]]:
        """By name in any case, as sudo takes it, or by number."""
        found = [row for row in self.local_groups if key.lower() in (row[0].lower(), row[2])]
        found += self.permissions.from_directory("group", key)
        with contextlib.suppress(KeyError, OverflowError):
            if self.host.root == "/":
                entry = grp.getgrgid(int(key)) if key.isdigit() else grp.getgrnam(key)
                found.append([entry.gr_name, "", str(entry.gr_gid), ",".join(entry.gr_mem)])
        return [row for row in found if row[2].isdigit()]

    def gids(self, key: str) -> set[int]:
        return {int(key)} if key.isdigit() else {int(row[2]) for row in self._groups(key)}

    def listed_in(self, gid: int) -> set[str]:
        """Under any name that the number has. Those whose primary group it is are not listed."""
        groups = self._groups(str(gid))
        names = {name for row in groups for name in row[3].split(",") if name}
        if groups and not names and not any(row[2] == str(gid) for row in self.local_groups):
            self.closed_groups[groups[0][0]] = gid
        return names

    def members(self, gid: int) -> set[str]:
        found = self.listed_in(gid) | {name for name, each in self.accounts.items() if each.gid == gid}
        if gid in self.closed_groups.values() and not self.is_directory_listed:
            strangers = (each for name, each in self.accounts.items() if name not in self.local)
            found.update(each.name for each in strangers if gid in os.getgrouplist(each.name, each.gid))
        return found
