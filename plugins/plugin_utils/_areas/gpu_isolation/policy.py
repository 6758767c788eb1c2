"""The policy for GPU isolation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..._policy.limits import ACCOUNT_NAME
from ..._policy.values import out_of_form

FORMS = {f"gpu_isolation_{name}": ACCOUNT_NAME for name in ("device_group", "device_users", "remap_account")}


def problems(policy: Mapping[str, Any]) -> Iterator[str]:
    return out_of_form(policy, FORMS)
