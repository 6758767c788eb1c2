"""What the probes hand to the checks."""

from __future__ import annotations

from typing import TypedDict

# Its options' names are sshd's. `expiry` is YYYYMMDD, or empty. `server` is empty if the main one reads the file.
HeldKey = TypedDict("HeldKey", {"file": str, "server": str, "fingerprint": str, "from": "str | None", "expiry": str})


def key_place(key: HeldKey) -> str:
    return f"{key['file']} (read by {key['server']})" if key.get("server") else key["file"]


class Directive(TypedDict):
    keyword: str
    value: str
    match: str | None
    file: str
    line: int
    ours: bool


class RevocationList(TypedDict, total=False):
    ours: bool
    sound: bool
    entries: list[str]


class Daemon(TypedDict, total=False):
    installed: bool
    # By account, what `sshd -T` gives for each keyword.
    logins: dict[str, dict[str, str]]
    # The lines that can decide a setting, and for keywords that blocks give only to some, what the rest get.
    directives: list[Directive]
    outside_blocks: dict[str, str]
    # By path, who besides root can change a file that gives keys or settings, and how.
    writable: dict[str, dict[str, str]]
    # The first has the others: further servers, and its further ports where blocks tell those apart.
    others: list[Daemon]
    name: str
    # Of another server, in place of its settings: why they are not known, and the user who runs it.
    unexamined: str
    owner: str
    other_listeners: list[int]
    unread: list[str]
    authorities: list[str]
    revocation_list: RevocationList


class Console(TypedDict):
    login: list[str]
    in_sshd: list[str]
    has_module: bool
    autologin: list[str]


class Evidence(TypedDict):
    sshd: Daemon
    ssh_keys: dict[str, list[HeldKey]]
    console: Console
