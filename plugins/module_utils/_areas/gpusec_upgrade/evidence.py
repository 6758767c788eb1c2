"""What the probe hands to the check."""

from __future__ import annotations

from typing import TypedDict


class Upgrade(TypedDict):
    is_open: bool
    cause: str | None
    playbook: str | None


class Evidence(TypedDict):
    upgrade: Upgrade
