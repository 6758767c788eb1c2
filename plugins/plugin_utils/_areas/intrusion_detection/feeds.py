"""Threat-intelligence feeds, as files on the controller."""

from __future__ import annotations

import hashlib
import ipaddress
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..._core import user_files
from ..._core.errors import Invalid

MOST_ENTRIES = {"rules": 100_000, "addresses": 200_000, "domains": 20_000}
MOST_RULE_BYTES = 128 << 20
DOMAIN = re.compile(r"(?=.{4,253}$)([a-z0-9_][a-z0-9_-]{0,62}\.)+[a-z][a-z0-9-]{0,62}")
# A hosts file sends each name to one of these.
SINKS = ("0.0.0.0", "127.0.0.1")
# `reject` would have Suricata answer on the wire.
ACTIONS = ("alert", "drop", "pass")


def _words(line: str) -> list[str]:
    """Without a comment, and with the dots that reports put in brackets."""
    return re.split(r"[\s,]+", re.split("[#;]", line.replace("[.]", "."))[0].strip())


def _address(line: str) -> str:
    try:
        network = ipaddress.ip_network(_words(line)[0].strip('"'), strict=False)
    except ValueError:
        raise ValueError("is not an address or a network") from None
    if not network.prefixlen or "%" in str(network):
        raise ValueError("is no one place on the network")
    return str(network.network_address if network.num_addresses == 1 else network)


def _domain(line: str) -> str:
    words = _words(line)
    name = words[len(words) > 1 and words[0] in SINKS].strip('"').removeprefix("*").strip(".").lower()
    try:
        name = name.encode("idna").decode()
    except UnicodeError:
        name = ""
    if not DOMAIN.fullmatch(name):
        raise ValueError("is not a domain name")
    return name


def _rule(line: str) -> str:
    if line.split()[0] not in ACTIONS:
        raise ValueError(f"does not begin with one of {', '.join(ACTIONS)}")
    return line


PARSERS: dict[str, Callable[[str], str]] = {"rules": _rule, "addresses": _address, "domains": _domain}


def _lines(text: str) -> Iterator[tuple[int, str]]:
    start = ""
    for number, line in enumerate(text.split("\n"), 1):
        line = (start + line).strip()  # noqa: PLW2901
        if line.endswith("\\") and not line.startswith("#"):
            start = line[:-1]
            continue
        start = ""
        if line and not line.startswith(("#", ";")):
            yield number, line


def read(feed: Mapping[str, Any], with_entries: bool) -> dict[str, Any]:
    path, kind = user_files.located(feed["file"]), feed["type"]
    most = MOST_RULE_BYTES if kind == "rules" else user_files.MAX_BYTES
    text = user_files.read_text(path, f"The feed {feed['name']}", most)
    found = {"name": feed["name"], "type": kind, "digest": hashlib.sha256(text.encode()).hexdigest()}
    found["modified"] = path.stat().st_mtime
    if not with_entries:
        return found
    entries: dict[str, None] = {}
    for number, line in _lines(text):
        try:
            entries[PARSERS[kind](line)] = None
        except ValueError as error:
            raise Invalid(
                f"Line {number} of the feed {feed['name']} ({path}) {error}. Fix it, put a # before it, or correct the feed's type."
            ) from None
        if len(entries) > MOST_ENTRIES[kind]:
            raise Invalid(f"The feed {feed['name']} ({path}) has more than {MOST_ENTRIES[kind]} entries.")
    if not entries:
        raise Invalid(f"The feed {feed['name']} ({path}) has no entry, as after a failed download. Fetch it again.")
    return {**found, "entries": list(entries)}
