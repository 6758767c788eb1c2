"""Small parsers that several areas share."""

from __future__ import annotations

import fnmatch
import functools
import ipaddress
import re
from collections.abc import Iterable, Sequence
from contextvars import ContextVar

# While this is set, `some` cuts nothing. The judge sets it to learn what a finding's text has left out.
UNCUT = ContextVar("uncut", default=False)


def pairs(text: str, separator: str | None = ":") -> dict[str, str]:
    """Lines of `name: value`. A separator of None stands for white space."""
    split = (line.split(separator, 1) for line in text.splitlines())
    return {parts[0].strip(): parts[1].strip() for parts in split if len(parts) == 2}


@functools.lru_cache(maxsize=256)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether any of these shell patterns fits."""
    return bool(_any_of(tuple(patterns)).match(name))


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
