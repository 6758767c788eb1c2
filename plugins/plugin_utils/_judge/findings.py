"""A fleet's findings. Most hosts have most of theirs in common, so each is held, grouped and written out once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from .base import NEEDS_ATTENTION, STATUSES

# Worst first.
LABELS = (*NEEDS_ATTENTION, "advice", *(status for status in STATUSES if status not in NEEDS_ATTENTION))


class Finding(dict[str, Any]):
    """A finding of findings.json less its host. Hosts share it, so nothing changes it."""

    is_examined = True
    # What `observed` says with its lists in full, where that differs.
    uncut = ""
    __hash__ = object.__hash__  # type: ignore[assignment]

    @property
    def label(self) -> str:
        """The status, but for what needs attention only under `strict` or by the site's choice."""
        return "advice" if self["advice"] and self["status"] in NEEDS_ATTENTION else str(self["status"])

    @property
    def in_full(self) -> str:
        return self.uncut or str(self["observed"])


class Findings:
    def __init__(self) -> None:
        self.by_host: dict[str, list[Finding]] = {}
        self.places: dict[str, int] = {}
        # Both in the order of `by_host`.
        self.hosts: dict[Finding, list[str]] = defaultdict(list)

    def add(self, host: str, findings: list[Finding]) -> None:
        self.by_host[host], self.places[host] = findings, len(self.places)
        for finding in findings:
            self.hosts[finding].append(host)

    def hosts_of(self, findings: list[Finding]) -> list[str]:
        """Those with any of these, in order."""
        if len(findings) == 1:
            return self.hosts[findings[0]]
        return sorted({host for finding in findings for host in self.hosts[finding]}, key=self.places.__getitem__)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return ({"host": host, **finding} for host, findings in self.by_host.items() for finding in findings)
