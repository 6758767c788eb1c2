"""What the probe hands to the checks."""

from __future__ import annotations

from typing import TypedDict


class Incident(TypedDict, total=False):
    is_contained: bool
    is_recorded: bool
    id: str
    since: str | None
    rules: str | None
    loaded: str | None
    outlasts_a_reboot: bool
    thawed: list[str]
    open_containers: list[str]
    open_to_work: list[str]
    started_again: list[str]


class Evidence(TypedDict):
    incident: Incident
