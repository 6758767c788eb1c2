"""The policy for the kernel."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ....module_utils._areas.kernel_hardening.sysctls import RULES
from ..._policy.values import nearest, out_of_form

MODULE = (r"[A-Za-z0-9][A-Za-z0-9_-]{0,54}", "a module's name as lsmod shows it, such as esp4")
FORMS = {f"kernel_hardening_{kind}_modules": MODULE for kind in ("allowed", "extra")}


def problems(policy: Mapping[str, Any]) -> Iterator[str]:
    yield from out_of_form(policy, FORMS)
    for name in policy.get("kernel_hardening_skipped_sysctls", ()):
        if name not in RULES:
            yield (
                f"kernel_hardening_skipped_sysctls has {name[:80]!r}, which the role does not set. "
                f"Did you mean {nearest(name[:80], RULES)}?"
            )
