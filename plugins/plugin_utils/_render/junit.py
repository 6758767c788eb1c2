"""junit.xml: a suite for each host, and a case for each check."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from html import escape

from .._judge.findings import Finding, Findings
from .groups import Report, label, printable, told

OUTCOMES = {"fail": "failure", "pending": "failure", "unknown": "error", "pass": None}


def _outcome(finding: Finding) -> str | None:
    return OUTCOMES.get(label(finding), "skipped")


def _text(value: str) -> str:
    """XML cannot hold a control character in any form."""
    return escape(printable(value))


def _counts(outcomes: Iterable[str | None]) -> str:
    counts = Counter(outcomes)
    return f'tests="{sum(counts.values())}" failures="{counts["failure"]}" errors="{counts["error"]}" skipped="{counts["skipped"]}"'


def _case(finding: Finding) -> str:
    """What follows the host's name."""
    start, outcome = f' name="{finding["check"]}"', _outcome(finding)
    if not outcome:
        return f"{start}/>\n"
    message = _text(f"{label(finding)}: {told(finding)}")
    if outcome == "skipped":
        return f'{start}><skipped message="{message}"/></testcase>\n'
    details = _text(f"Expected: {finding['expected']} Remedy: {finding['remedy']}")
    return f'{start}><{outcome} type="{finding["severity"]}" message="{message}">{details}</{outcome}></testcase>\n'


def stream(report: Report) -> Iterator[str]:
    times = {host["name"]: host["collected_at"] or report["generated_at"] for host in report["hosts"]}
    findings: Findings = report["findings"]
    cases, outcomes = ({each: of(each) for each in findings.hosts} for of in (_case, _outcome))
    every = itertools.chain.from_iterable(findings.by_host.values())
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="gpusec.hardening" {_counts(map(outcomes.get, every))}>\n'
    for host, own in findings.by_host.items():
        name, time = _text(host), times[host].removesuffix("Z")
        yield f' <testsuite name="{name}" timestamp="{time}" {_counts(map(outcomes.get, own))}>\n'
        yield "".join([f'  <testcase classname="{name}"{cases[each]}' for each in own]) + " </testsuite>\n"
    yield "</testsuites>\n"
