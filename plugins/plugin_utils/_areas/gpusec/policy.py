"""What makes a waiver valid."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ..._core.errors import Invalid
from ..._policy import credentials
from ..._policy.values import nearest
from ..._policy.waivers import REACHABLE

# The parts of Ansible's host patterns that a waiver does not have. Taken as a name, each would quietly match nothing.
OPERATORS = re.compile(r"^[!&~]|:[!&]|\[\d*:\d*\]")


def _problems(waiver: dict[str, Any], where: str) -> Iterator[str]:
    # Every task validates the policy, and most sites' tasks need not load the checks.
    from ..._judge.catalogue import CHECKS

    if waiver["check"] not in CHECKS:
        yield f"{where} waives {waiver['check'][:80]!r}, which is not a check. Did you mean {nearest(waiver['check'][:80], CHECKS)}?"
    if waiver["check"] == REACHABLE:
        yield f"{where} waives {REACHABLE}, which would hide every check of a silent host. Leave it out of gpusec_hosts instead."
    yield from (
        f"{where} needs `{field}`." for field in ("hosts", "reason", "approver", "expires") if not waiver[field]
    )
    for pattern in filter(OPERATORS.search, waiver["hosts"]):
        yield f"{where} has {pattern[:80]!r} in `hosts`. List hosts, groups or shell patterns such as gpu0*, with no !, &, ~ or range."
    try:
        waiver["expires"] = credentials.date(waiver["expires"], where)
    except Invalid as error:
        yield from error.problems


def problems(policy: dict[str, Any]) -> Iterator[str]:
    for index, waiver in enumerate(policy.get("gpusec_waivers", ())):
        yield from _problems(waiver, f"gpusec_waivers[{index}]")
