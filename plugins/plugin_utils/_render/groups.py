"""Findings grouped by check, the greatest risk first, as the page and the terminal both show them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .._judge import findings as judged
from .._judge.findings import Finding, Findings

Report = Mapping[str, Any]
LABELS = judged.LABELS
NOTE_TITLES = {"failed": "Failed", "deferred": "Deferred", "left_out": "Left out", "warning": "Take note"}


def label(finding: Finding) -> str:
    return finding.label


def printable(text: str) -> str:
    """A host's text must not move the cursor, or start a line of its own."""
    return text if text.isprintable() else "".join(each if each.isprintable() else "?" for each in text)


def told(finding: Finding, in_full: bool = False) -> str:
    """What was observed, with the waiver if there is one."""
    waiver, observed = finding["waiver"], finding.in_full if in_full else str(finding["observed"])
    if not waiver:
        return observed
    switch = waiver["enforced_by"]
    enforcement = f"to stop harden from enforcing it, use {switch}" if switch else "harden does not change it"
    term = f"Its waiver expired on {waiver['expires']}" if waiver["expired"] else f"Waived until {waiver['expires']}"
    return (
        f"{observed}. {term}, approved by {waiver['approver']}: {waiver['reason'].rstrip('.')}. "
        f"Evaluated as {waiver['evaluated'].replace('_', ' ')}; {enforcement}."
    )


def age(seconds: int) -> str:
    for unit, length, least in (("days", 86400, 2), ("hours", 3600, 2), ("minutes", 60, 2)):
        if seconds >= least * length:
            return f"{seconds // length} {unit}"
    return "under 2 minutes"


def period(report: Report) -> str:
    """When the evidence was collected, and how old it is."""
    dated = sorted((host["collected_at"], host["age_seconds"]) for host in report["hosts"] if host["collected_at"])
    if not dated:
        return "There is no evidence"
    first, last = (moment[:16].replace("T", " ") for moment, _age in (dated[0], dated[-1]))
    return f"Evidence of {first}{f' to {last}' * (first != last)} UTC; the oldest is {age(dated[0][1])} old"


class Group(NamedTuple):
    about: Finding
    # Host names by label, true status and observed text.
    rows: dict[tuple[str, str, str], list[str]]
    counts: Counter[str]
    # The risk points that its worst findings have.
    points: set[int]

    @property
    def label(self) -> str:
        return min(self.counts, key=LABELS.index)

    def rank(self) -> tuple[int, int, int, int]:
        """What is known to be wrong comes before what could not be read, whatever their points."""
        tier = 0 if self.counts["fail"] or self.counts["pending"] else LABELS.index(self.label)
        return (tier, -max(self.points), LABELS.index(self.label), -self.counts[self.label])


def about(finding: Finding) -> tuple[str, ...]:
    """Hosts may have different checks of the site's under one id."""
    return (*(finding[name] for name in ("check", "title", "severity", "expected", "remedy")), *finding["controls"])


def by_check(report: Report) -> list[Group]:
    findings: Findings = report["findings"]
    alike: dict[tuple[str, ...], list[Finding]] = {}
    for finding in sorted(findings.hosts, key=lambda finding: LABELS.index(label(finding))):
        alike.setdefault(about(finding), []).append(finding)
    groups = []
    for own in alike.values():
        rows: dict[tuple[str, str, str], list[Finding]] = {}
        for finding in own:
            rows.setdefault((label(finding), finding["status"], told(finding)), []).append(finding)
        points = {
            0,
            *(finding["risk"]["points"] for finding in own if finding["risk"] and label(finding) == label(own[0])),
        }
        hosts = {row: findings.hosts_of(each) for row, each in rows.items()}
        groups.append(Group(own[0], hosts, _counts(findings, own), points))
    return sorted(groups, key=Group.rank)


def _counts(findings: Findings, among: Iterable[Finding]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for finding in among:
        counts[label(finding)] += len(findings.hosts[finding])
    return counts


def totals(report: Report) -> dict[str, int]:
    counts = _counts(report["findings"], report["findings"].hosts)
    return {name: counts[name] for name in LABELS if counts[name]}


def notes(report: Report) -> dict[tuple[str, str], dict[str, list[str]]]:
    """What `harden` did not do: for each kind and step, the hosts by reason."""
    found: dict[tuple[str, str], dict[str, list[str]]] = {}
    for host in report["hosts"]:
        for note in host["notes"]:
            found.setdefault((note["kind"], note["step"]), {}).setdefault(note["reason"], []).append(host["name"])
    return dict(sorted(found.items(), key=lambda item: list(NOTE_TITLES).index(item[0][0])))


def hosts_phrase(count: int, total: int) -> str:
    return f"{count} of {total} host{'s' * (total != 1)}"
