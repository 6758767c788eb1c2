"""What the probes hand to the checks. Each is by folder, and empty where the policy names none."""

from __future__ import annotations

from typing import Any, TypedDict

# As in _core/backing.py, which the watcher would be slow to import.
Places = list[tuple[str, str]]


class Readers(TypedDict):
    # Those who may not read and can: how, and one such file.
    strangers: dict[str, list[str]]
    files: int
    # What was not seen, in words.
    gaps: list[str]


class Copy(TypedDict):
    path: str
    bytes: int
    owner: str
    # The model's file of the same size, if its name does not give it away.
    like: str


class Strays(TypedDict, total=False):
    copies: list[Copy]
    count: int
    searched: list[str]
    # Network file systems that the policy does not name.
    left_out: list[str]
    gaps: list[str]


class Trial(TypedDict):
    tried: int
    unrecorded: list[str]
    decoy: str
    is_decoy_recorded: bool


class Service(TypedDict):
    is_running: bool
    starts_at_boot: bool
    plan: dict[str, Any]


class Watch(Service):
    has_rules_file: bool
    # Since the watcher last reached the end of the audit log.
    lag_seconds: float | None
    folders: dict[str, Trial]


class Budget(Service):
    is_loaded: bool
    over: list[str]


class InForce(TypedDict, total=False):
    watch: Watch | None
    budget: Budget | None


class Evidence(TypedDict):
    model_readers: dict[str, Readers]
    model_storage: dict[str, Places]
    model_strays: Strays
    model_services: InForce
