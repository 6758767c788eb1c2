"""Every check, in the order that reports and docs give them."""

from __future__ import annotations

from .. import _registry
from . import host
from .base import Check, Policy

BY_AREA = {
    area: [each for file in _registry.files(area, "checks") for each in vars(file).values() if isinstance(each, Check)]
    for area in _registry.AREAS
}
_DEFINED = [host.reachable, *(each for checks in BY_AREA.values() for each in checks)]
_PREFIXES = [each.area for each in _DEFINED]
# Several files may add to one prefix, and reports keep a prefix's checks together.
CHECKS = {each.id: each for each in sorted(_DEFINED, key=lambda each: _PREFIXES.index(each.area))}


def own_checks(policy: Policy) -> list[Check]:
    """Those that a host's policy adds."""
    return [each for checks_of in _registry.hooks("checks", "checks_of").values() for each in checks_of(policy)]
