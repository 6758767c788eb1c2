"""What the checks of every area may rest on."""

from __future__ import annotations

from typing import TypedDict

from ..._core.system import System


class Evidence(TypedDict):
    system: System
    # For each check that a deferred step would fix, that step.
    deferred: dict[str, str]
