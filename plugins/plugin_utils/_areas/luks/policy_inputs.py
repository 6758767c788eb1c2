"""What `luks` needs from the controller's disk."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import escrow
from .policy import RANDOM


def _try_the_escrow(policy: Mapping[str, Any], task_vars: Mapping[str, Any]) -> None:
    if policy["luks_escrow_dir"] and any(RANDOM not in each["unlock"] for each in policy["luks_volumes"]):
        escrow.destination(policy, task_vars)


INPUTS = (_try_the_escrow,)
