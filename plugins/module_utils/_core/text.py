"""Small parsers that several areas share."""

from __future__ import annotations

import functools
import ipaddress
import re
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from fnmatch import fnmatchcase

# While this is set, `some` cuts nothing. The judge sets it to learn what a finding's text has left out.
UNCUT = ContextVar("uncut", default=False)


def pairs(text: str, separator: str | None = ":") -> dict[str, str]:
    """Lines of `name: value`. A separator of None stands for white space."""
    split = (line.split(separator, 1) for line in text.splitlines())
    return {parts[0].strip(): parts[1].strip() for parts in split if len(parts) == 2}


@functools.cache
def _plain_start(pattern: str) -> str:
    return re.split(r"[*?[]", pattern)[0]


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether any of these shell patterns fits. Most are ruled out by how they start, and so are never compiled."""
    return any(name.startswith(_plain_start(each)) and fnmatchcase(name, each) for each in patterns)


def version_key(version: str) -> tuple[int, ...]:
    """The numbers in a version, for ordering."""
    return tuple(int(number) for number in re.findall(r"[0-9]{1,18}", version))


def is_within(address: str, networks: list[str]) -> bool:
    found = ipaddress.ip_address(address.partition("%")[0])
    return any((getattr(found, "ipv4_mapped", None) or found) in ipaddress.ip_network(network) for network in networks)


def some(items: Sequence[str], most: int = 5) -> str:
    """A list for a sentence, cut short when it is long."""
    if len(items) <= most or UNCUT.get():
        return ", ".join(items)
    return f"{', '.join(items[:most])} and {len(items) - most} more"
