"""What a host is asked for a site's check, and what it answers."""

from __future__ import annotations

from typing import TypedDict


class Question(TypedDict, total=False):
    """One of `path`, `sysctl` and `argv` says which kind it is."""

    # Of all that the check asks, so that an answer never stands for another question.
    digest: str
    path: str
    # Below /proc/sys.
    sysctl: str
    value: str
    argv: list[str]
    matches: str


class Answer(TypedDict, total=False):
    question: str
    exists: bool
    mode: int
    # The name, then the number.
    owner: list[str]
    group: list[str]
    # None if it may be a key.
    value: str | None
    status: int
    matches: bool


class Evidence(TypedDict):
    site_checks: dict[str, Answer]
