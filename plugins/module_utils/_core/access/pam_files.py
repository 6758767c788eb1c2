"""PAM's rules as its files have them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..host import Host, Unreadable

FOLDER = "/etc/pam.d"
MAX_DEPTH = 16
RULE = re.compile(r"\s*-?(\w+)\s+(\[[^\]]*\]|\S+)\s+(\S+)(.*)")


class Rule(NamedTuple):
    control: str
    # Without its folder. For a substack, the file.
    module: str
    # They may hold a secret, as may the text.
    arguments: list[str]
    text: str

    @property
    def ends_on_success(self) -> bool:
        return self.control == "sufficient" or "success=done" in self.control


def rules_in(host: Host, text: str, kind: str, depth: int = 0) -> Iterator[Rule]:
    """With each included file in its place. A substack stays one rule, as it is to a jump."""
    if depth > MAX_DEPTH:
        raise Unreadable(f"PAM's files include each other more than {MAX_DEPTH} deep")
    for line in re.sub(r"(?m)#.*", "", text).replace("\\\n", " ").split("\n"):
        rule = RULE.fullmatch(re.sub(r"^\s*@include\b", f"{kind} include", line))
        if not rule or rule[1].lower() != kind:
            continue
        if rule[2].lower() == "include":
            yield from stack(host, rule[3], kind, depth + 1)
        else:
            yield Rule(rule[2].lower(), rule[3].rpartition("/")[2], rule[4].split(), line.strip())


def stack(host: Host, service: str, kind: str, depth: int = 0) -> list[Rule]:
    text = host.read(service if service.startswith("/") else f"{FOLDER}/{service}")
    return list(rules_in(host, text or "", kind, depth))
