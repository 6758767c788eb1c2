"""Local accounts and groups, as their files have them."""

from __future__ import annotations

import datetime
import pwd
import re
import time
from typing import Any, NamedTuple

from ..host import Host, Unreadable

FIRST_USER_ID = 1000
NOBODY = 65534
# Each role's group holds the roles above it too.
ROLE_GROUPS = {"user": "gpu-user", "operator": "gpu-operator", "admin": "gpu-admin"}
BREAK_GLASS_SHELL = "/usr/local/sbin/gpusec-break-glass-shell"
Roster = list[dict[str, Any]]


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    home: str
    shell: str

    @property
    def has_shell(self) -> bool:
        return not self.shell.endswith(("/nologin", "/false", "/sync", "/shutdown", "/halt"))


def rows(host: Host, path: str, width: int) -> list[list[str]]:
    text = host.read(path)
    if text is None:
        raise Unreadable(f"{path} is missing")
    return [row for row in (line.split(":") for line in text.split("\n")) if len(row) >= width]


def local_accounts(host: Host) -> dict[str, Account]:
    valid = [row for row in rows(host, "/etc/passwd", 7) if row[2].isdigit() and row[3].isdigit()]
    return {row[0]: Account(row[0], int(row[2]), int(row[3]), row[5], row[6]) for row in valid}


def look_up(name: str) -> Account | None:
    """An account from the files or from the site's directory."""
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        return None
    return Account(name, entry.pw_uid, entry.pw_gid, entry.pw_dir, entry.pw_shell)


def name_of(uid: int) -> str | None:
    try:
        return pwd.getpwuid(uid).pw_name
    except (KeyError, OverflowError):
        return None


def find(host: Host, name: str) -> Account | None:
    """As `look_up`, but the files are read as this host has them."""
    return local_accounts(host).get(name) or look_up(name)


def sources(host: Host, database: str) -> set[str]:
    """Those that nsswitch.conf gives, but for the host's own files."""
    line = re.search(rf"(?m)^\s*{database}\s*:([^#\n]*)", host.read("/etc/nsswitch.conf") or "")
    return set(re.sub(r"\[.*?\]", " ", line[1]).split() if line else ()) - {"files", "systemd"}


def local_groups(host: Host) -> dict[str, list[str]]:
    return {row[0]: [name for name in row[3].split(",") if name] for row in rows(host, "/etc/group", 4)}


class Shadow(NamedTuple):
    hash: str = ""
    max_days: str = ""
    # In days since 1970.
    expires: str = ""

    @property
    def has_password(self) -> bool:
        return len(self.hash) > 2 and self.hash[0] not in "!*"


def shadow(host: Host) -> dict[str, Shadow]:
    return {row[0]: Shadow(row[1], row[4], row[7]) for row in rows(host, "/etc/shadow", 8)}


def is_expired(day: str) -> bool:
    return day.isdigit() and 0 < int(day) <= time.time() / 86400


def first_day_out(last_day: str) -> str:
    return str((datetime.date.fromisoformat(last_day) - datetime.date(1970, 1, 1)).days + 1)


def groups_for(account: dict[str, str]) -> list[str]:
    roles = list(ROLE_GROUPS)
    return [ROLE_GROUPS[role] for role in roles[: roles.index(account["role"]) + 1]] if account["role"] else []
