"""What the probes hand to the checks."""

from __future__ import annotations

from typing import TypedDict


class Domain(TypedDict):
    name: str
    # Only those that the checks need. An address is cut down to its scheme.
    settings: dict[str, str]


class Sssd(TypedDict):
    domains: list[Domain]
    version: str
    unread: list[str]
    # Whether sshd's account rules, and the console's, ask SSSD.
    not_asking: list[str]


class Members(TypedDict):
    names: list[str]
    # Why there may be others, or None.
    gap: str | None


class Directory(TypedDict):
    sources: list[str]
    silence: str | None
    # Local accounts that hide one of the directory's, each with what it hides.
    shadowed: dict[str, str]
    local_entrants: list[str]
    # By the name of each of gpusec_groups.
    groups: dict[str, Members]


class Evidence(TypedDict):
    sssd: Sssd
    directory: Directory
