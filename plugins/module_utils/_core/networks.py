"""Sums over lists of networks."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable
from typing import Any


def joined(networks: Iterable[str], version: int) -> list[str]:
    """The networks of one IP version with no overlap, which nft would refuse."""
    chosen: list[Any] = [each for each in map(ipaddress.ip_network, networks) if each.version == version]
    return [str(each) for each in ipaddress.collapse_addresses(chosen)]


def covers(wider: list[str], narrower: list[str]) -> bool:
    return all(joined([*wider, *narrower], version) == joined(wider, version) for version in (4, 6))
