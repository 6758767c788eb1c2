"""What the probes hand to the checks."""

from __future__ import annotations

from typing import TypedDict


class LastCheck(TypedDict):
    id: str
    count: int
    # The first few, each as its path and what happened to it.
    alarms: list[list[str]]
    files: int
    baseline_sha256: str
    error: str | None
    age_seconds: int
    has_wanted_scope: bool


class Aide(TypedDict, total=False):
    is_set_up: bool
    missing: list[str]
    has_baseline: bool
    timer: str
    last: LastCheck | None


class InForce(TypedDict):
    interfaces: list[str]
    rules_loaded: int
    rules_failed: int


class Suricata(TypedDict, total=False):
    is_set_up: bool
    is_running: bool
    altered_files: list[str]
    newer_files: list[str]
    in_force: InForce
    feed_ages: dict[str, int]


class Evidence(TypedDict):
    aide: Aide
    suricata: Suricata
