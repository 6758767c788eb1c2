"""What the probe hands to the check."""

from __future__ import annotations

from typing import TypedDict


class HostCertificate(TypedDict, total=False):
    # Why a peer would refuse it. The rest is there only if none would.
    fault: str | None
    trusts_the_site: bool | None
    names: list[str]
    life: float
    left: float
    key_is_open: bool
    # Who can read the key, or replace it or the roots, besides root and the services of its group.
    key_users: list[str]


class Evidence(TypedDict):
    host_certificate: HostCertificate | None
