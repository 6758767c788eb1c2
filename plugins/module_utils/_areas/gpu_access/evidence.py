"""What the probes hand to the checks."""

from __future__ import annotations

from typing import TypedDict

from ..._core.access.entry import Survey


class Gone(TypedDict):
    people: list[str]
    keys: list[str]


class Accounts(TypedDict):
    able_to_log_in: list[str]
    expired: list[str]
    groups: dict[str, list[str]]
    offboarded: Gone


class Root(TypedDict):
    uid_zero: list[str]
    has_empty_password: bool
    # By account, how it gets what amounts to root.
    routes: dict[str, str]


class Entry(Survey):
    has_sshd: bool


class Evidence(TypedDict):
    accounts: Accounts
    # By account, the rules that sudo lists. One that is left out has none, unless `accounts` lacks `expired`:
    # then only a sample was asked about.
    sudo: dict[str, list[str]]
    root: Root
    entry: Entry
