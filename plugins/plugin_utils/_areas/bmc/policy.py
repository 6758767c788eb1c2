"""What makes gpusec_bmc valid."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..._policy.bmc_account import account_problems


def problems(policy: dict[str, Any]) -> Iterator[str]:
    if any(policy.get("gpusec_bmc", {}).values()):
        yield from account_problems("gpusec_bmc", policy["gpusec_bmc"])
