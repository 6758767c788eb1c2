"""What the probes hand to the checks."""

from __future__ import annotations

from typing import TypedDict

from ..._core.access.entry import Survey


class Gone(TypedDict):
    people: list[str]
    keys: list[str]


class Accounts(TypedDict):
    able_to_log_in: list[str]
    groups: dict[str, list[str]]
    offboarded: Gone


class Entry(Survey):
    has_sshd: bool


class Evidence(TypedDict):
    accounts: Accounts
    # By account, the rules that sudo lists.
    sudo: dict[str, list[str]]
    entry: Entry
