"""What the probe hands to the check."""

from __future__ import annotations

from typing import TypedDict


class Handover(TypedDict):
    is_open: bool
    cause: str | None


class Evidence(TypedDict):
    handover: Handover
