"""What stored evidence cannot answer: checks that are newer than it, and questions that its policy did not ask."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar

from ...module_utils._core.host import Unreadable
from .. import _registry
from .._core.recent import remembered
from .._evidence import observation
from .._evidence.evidence import MISSHAPEN, Observed
from .._policy.resolve import resolve
from .base import Policy
from .catalogue import BY_AREA, CHECKS

ASKED_OTHERWISE = (
    "the policy has changed what the audit looks at since this evidence was collected; audit the host again"
)


class StoredProbes(Observed):
    def __missing__(self, probe: str) -> Any:
        raise Unreadable(f"this evidence was collected before the audit read `{probe}`; audit the host again")


@functools.cache
def defaults(profile: str) -> dict[str, Any]:
    return resolve({"gpusec_profile": profile}, Templar(DataLoader())).values


def complete(policy: Policy) -> dict[str, Any]:
    """A stored policy, with today's default for each variable that did not exist then."""
    return {**defaults(policy["gpusec_profile"]), **policy}


@remembered
def _asked(policy: Policy) -> dict[str, dict[str, Any]]:
    return observation.settings(complete(policy))


def unasked(record: Mapping[str, Any]) -> set[str]:
    """The checks that cannot pass on this evidence, because under today's policy their probes would look elsewhere."""
    if "collected_under" not in record:
        return set()
    try:
        then, now = _asked(record["collected_under"]), _asked(record["policy"])
    except MISSHAPEN:
        return set(CHECKS) - {"host.reachable"}
    found: set[str] = set()
    for area, settings in now.items():
        for name in (name for name, value in settings.items() if then[area].get(name) != value):
            # An area may name the checks, by id or prefix, that rest on a setting. Otherwise all of its checks do.
            named = _registry.hooks("checks", "RESTING_ON").get(area, {}).get(name)
            found.update(each.id for each in BY_AREA[area] if named is None or {each.id, each.area} & set(named))
    return found
