"""The verdict, its counts, and what to do first, as the terminal and the page both give them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .._judge import risk
from .._judge.base import NEEDS_ATTENTION
from .._judge.findings import Finding, Findings
from . import commands, groups

# With more hosts than this, a command names a file of them.
MOST_NAMED = 8
SAFE_VERSION = re.compile(r"The lowest safe (?:version|branch) is ([^\s;]*[^\s;,.])")
# By the worst standing of any host. Each has the words for one host, and for several.
HEADLINES = {
    "fail": ("fails at least one check", "fail at least one check"),
    "unknown": ("could not be judged in full", "could not be judged in full"),
    "pending": ("has a change that is not yet in force", "have changes that are not yet in force"),
    "pass": ("meets the policy", "meet the policy"),
}


class Fix(NamedTuple):
    # The title of each, by its id.
    checks: dict[str, str]
    remedy: str
    # For an advisory, the hosts by the lowest version that is safe for them.
    safe_versions: dict[str, list[str]]
    # What to run once the remedy's variables are set. None where the remedy is a person's work.
    command: str | None
    hosts: list[str]
    # The file that the command names in place of many hosts.
    hosts_file: Path | None
    points: int
    is_advice: bool


class Summary(NamedTuple):
    # A key of HEADLINES.
    status: str
    headline: str
    # Hosts by their worst finding, worst first. Advice and waivers count as `pass`.
    hosts: dict[str, int]
    unanswered: list[str]
    # Findings by label, worst first.
    findings: dict[str, int]
    # What all the fixes together remove, those beyond the list included. No unknown counts.
    points: int
    fixes: list[Fix]


def safe_versions(finding: Finding) -> list[str]:
    return list(dict.fromkeys(SAFE_VERSION.findall(finding.in_full))) if finding["status"] == "fail" else []


def _hosts_by_standing(report: groups.Report) -> dict[str, int]:
    findings: Findings = report["findings"]
    standing = {host["name"]: "pass" if host["answered"] else "unknown" for host in report["hosts"]}
    for name in reversed(NEEDS_ATTENTION):
        hosts = findings.hosts_of([each for each in findings.hosts if groups.label(each) == name])
        standing.update(dict.fromkeys(hosts, name))
    counts = Counter(standing.values())
    return {name: counts[name] for name in HEADLINES if counts[name]}


def _by_safe_version(findings: Findings, change: Iterable[Finding]) -> dict[str, list[str]]:
    found: dict[str, list[Finding]] = {}
    for finding in change:
        for version in safe_versions(finding):
            found.setdefault(version, []).append(finding)
    return {version: findings.hosts_of(each) for version, each in found.items()}


def _fix(findings: Findings, change: list[Finding], run_options: str, file: Path | None) -> Fix:
    hosts, play = findings.hosts_of(change), commands.together(change)
    file = file if play and play.takes_limit and len(hosts) > MOST_NAMED else None
    return Fix(
        checks={each["check"]: each["title"] for each in change},
        remedy=risk.remedy_of(change[0]),
        safe_versions=_by_safe_version(findings, change),
        command=play.command(run_options, f"@{commands.near(file)}" if file else ",".join(hosts)) if play else None,
        hosts=hosts,
        hosts_file=file,
        points=risk.points_of(findings, change),
        is_advice=change[0]["advice"],
    )


def summarize(report: groups.Report, run_options: str = commands.NO_INVENTORY, folder: Path | None = None) -> Summary:
    """Commands begin with `run_options`. With the report's `folder`, a long list of hosts is a file there."""
    findings: Findings = report["findings"]
    hosts, changes = _hosts_by_standing(report), risk.changes(findings)
    status, count = next(iter(hosts.items()), ("unknown", 0))
    return Summary(
        status=status,
        headline=f"{groups.hosts_phrase(count, len(report['hosts']))} {HEADLINES[status][count != 1]}",
        hosts=hosts,
        unanswered=[host["name"] for host in report["hosts"] if not host["answered"]],
        findings=groups.totals(report),
        points=sum(risk.points_of(findings, change) for change in changes),
        fixes=[
            _fix(findings, change, run_options, folder and folder / f"fix-{number}.hosts")
            for number, change in enumerate(changes[: risk.MOST_CHANGES], 1)
        ],
    )
