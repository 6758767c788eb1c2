"""What makes a waiver valid."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..._core.errors import Invalid
from ..._policy import credentials
from ..._policy.values import convert, nearest
from ..._policy.waivers import REACHABLE

# The parts of Ansible's host patterns that a waiver does not have. Taken as a name, each would quietly match nothing.
OPERATORS = re.compile(r"^[!&~]|:[!&]|\[\d*:\d*\]")
OWN_PREFIX = "site."


def no_such_check(where: str, name: str, known: Iterable[str]) -> str:
    return f"{where} waives {name[:80]!r}, which is not a check. Did you mean {nearest(name[:80], known)}?"


def own_ids(entries: object) -> set[str]:
    """The ids in a gpusec_site_checks, also one that has not been validated."""
    listed = convert("", entries, {"type": "list", "elements": "raw"})
    return {str(each.get("id")).strip() for each in listed if isinstance(each, Mapping)}


def _problems(waiver: dict[str, Any], where: str, own: set[str]) -> Iterator[str]:
    # Every task validates the policy, and most sites' tasks need not load the checks.
    from ..._judge.catalogue import CHECKS

    # A site's own check may be only other hosts', so `preflight` looks for it in the whole inventory.
    if waiver["check"] not in CHECKS and not waiver["check"].startswith(OWN_PREFIX):
        yield no_such_check(where, waiver["check"], [*CHECKS, *own])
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
        yield from _problems(waiver, f"gpusec_waivers[{index}]", own_ids(policy.get("gpusec_site_checks")))
