"""What the probes hand to the checks."""

from __future__ import annotations

from typing import TypedDict


class Enroot(TypedDict):
    file: str
    settings: dict[str, str]
    # By path, who besides root can change one of its files or hooks.
    writable: dict[str, list[str]]


class Apptainer(TypedDict):
    file: str
    has_setuid_starter: bool
    settings: dict[str, str]
    # Whether the site limits the containers that may run, by owner, group, path or signature.
    is_limited: bool
    has_user_namespaces: bool
    writable: dict[str, list[str]]


class Enroots(TypedDict):
    installed: list[Enroot]


class Apptainers(TypedDict):
    installed: list[Apptainer]


class Evidence(TypedDict):
    enroot: Enroots
    apptainer: Apptainers
