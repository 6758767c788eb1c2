"""The steps that a task can name. Each gives `is_done`, and `parcels` for the escrow."""

from __future__ import annotations

from typing import Any

from ..._core.enforcement import Enforcement
from ..._core.volumes.tools import locked
from .enforce import apply
from .reboots import after_reboot, before_flash, before_reboot, vet, vet_flash
from .rotation import rotate

STEPS = {step.__name__: step for step in (apply, rotate, vet, vet_flash, before_flash, before_reboot, after_reboot)}


def take(run: Enforcement, request: dict[str, Any]) -> dict[str, Any]:
    with locked(run.host, "change"):
        return STEPS[request["step"]](run, request)
