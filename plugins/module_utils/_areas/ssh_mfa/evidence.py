"""What the probes hand to the checks."""

from __future__ import annotations

from typing import TypedDict

# Its options' names are sshd's. `expiry` is YYYYMMDD, or empty.
HeldKey = TypedDict("HeldKey", {"file": str, "fingerprint": str, "from": "str | None", "expiry": str})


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
    directives: list[Directive]
    other_listeners: list[int]
    unread: list[str]
    authorities: list[str]
    revocation_list: RevocationList


class Console(TypedDict):
    login: list[str]
    in_sshd: list[str]
    has_module: bool


class Evidence(TypedDict):
    sshd: Daemon
    ssh_keys: dict[str, list[HeldKey]]
    console: Console
