"""The files and folders on the controller that `harden` will need, tried before it changes anything."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from .. import _registry
from .._core.errors import Invalid


def will_run(role: str, task_vars: Mapping[str, Any]) -> bool:
    """By its tag. `upgrade` chooses its roles otherwise, and each then asks again for itself."""
    chosen, skipped = (set(task_vars.get(f"ansible_{kind}_tags") or ()) for kind in ("run", "skip"))
    return role not in skipped and bool(not chosen or chosen & {"all", "tagged", role})


def problems(policy: Mapping[str, Any], task_vars: Mapping[str, Any]) -> Iterator[str]:
    for role, attempts in _registry.hooks("policy", "INPUTS").items():
        for attempt in attempts if will_run(role, task_vars) else ():
            try:
                # A variable that was refused is absent, and has its own line.
                with contextlib.suppress(KeyError):
                    attempt(policy, task_vars)
            except Invalid as error:
                yield from error.problems
