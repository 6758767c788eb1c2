"""Every check, in the order that reports and docs give them."""

from __future__ import annotations

from . import (
    access,
    advisories,
    amd,
    auditd,
    confidential,
    container,
    detection,
    docker,
    docker_remote,
    docker_toolkit,
    entry,
    firewall,
    firmware,
    gpu,
    host,
    images,
    kubernetes,
    logs,
    luks,
    network,
    nvidia,
    platform,
    response,
    ssh,
    stacks,
    sudo,
    telemetry,
    tls,
    upgrade,
)
from .base import Check

AREAS = (
    host,
    upgrade,
    response,
    gpu,
    nvidia,
    amd,
    stacks,
    firmware,
    platform,
    confidential,
    luks,
    tls,
    ssh,
    entry,
    access,
    sudo,
    auditd,
    detection,
    logs,
    telemetry,
    docker,
    docker_toolkit,
    docker_remote,
    container,
    images,
    kubernetes,
    network,
    firewall,
    advisories,
)
_DEFINED = [each for area in AREAS for each in vars(area).values() if isinstance(each, Check)]
_PREFIXES = [each.area for each in _DEFINED]
# Several files may add to one prefix, and reports keep a prefix's checks together.
CHECKS = {each.id: each for each in sorted(_DEFINED, key=lambda each: _PREFIXES.index(each.area))}
