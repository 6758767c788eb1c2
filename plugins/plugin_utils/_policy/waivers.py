"""Finding the waiver that covers a finding."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from .values import nearest

REACHABLE = "host.reachable"
# Ansible's own groups, which `a*` is not meant to match.
BUILT_IN_GROUPS = ("all", "ungrouped")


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
