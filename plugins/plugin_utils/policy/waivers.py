"""Waivers: validating them, and finding the one that covers a finding."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from . import credentials
from .values import Invalid, nearest

REACHABLE = "host.reachable"
# Ansible's own groups, which `a*` is not meant to match.
BUILT_IN_GROUPS = ("all", "ungrouped")
# The parts of Ansible's host patterns that a waiver does not have. Taken as a name, each would quietly match nothing.
OPERATORS = re.compile(r"^[!&~]|:[!&]|\[\d*:\d*\]")


def _problems(waiver: dict[str, Any], where: str) -> Iterator[str]:
    # Every task validates the policy, and most sites' tasks need not load the checks.
    from ..checks.catalogue import CHECKS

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


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or (name not in BUILT_IN_GROUPS and fnmatchcase(name, pattern))


def unmatched(policy: Mapping[str, Any], groups: Mapping[str, list[str]]) -> Iterator[str]:
    """A warning, and no refusal: the inventory may be one slice of the fleet, and such a waiver hides nothing."""
    names = {*groups, *groups["all"]}
    for waiver in policy["gpusec_waivers"]:
        for pattern in waiver["hosts"]:
            if pattern not in names and not any(_matches(name, pattern) for name in names):
                yield (
                    f"The waiver of {waiver['check']} has {pattern[:80]!r} in `hosts`, which is no host or group of this "
                    f"inventory, so it waives nothing. Did you mean {nearest(pattern[:80], names)}?"
                )


def covering(policy: Mapping[str, Any], host: str, groups: Iterable[str]) -> dict[str, Mapping[str, Any]]:
    """A host's waivers by check. Of several for one check, the one that lasts longest."""
    names = (host, "all", *groups)
    return {
        waiver["check"]: waiver
        for waiver in sorted(policy["gpusec_waivers"], key=lambda waiver: waiver["expires"])
        if waiver["check"] != REACHABLE
        and any(_matches(name, pattern) for pattern in waiver["hosts"] for name in names)
    }
