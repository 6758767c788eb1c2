"""junit.xml: a suite for each host, and a case for each check."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from html import escape

from .groups import Finding, Report, label, printable, told

OUTCOMES = {"fail": "failure", "pending": "failure", "unknown": "error", "pass": None}


def _outcome(finding: Finding) -> str | None:
    return OUTCOMES.get(label(finding), "skipped")


def _text(value: str) -> str:
    """XML cannot hold a control character in any form."""
    return escape(printable(value))


def _counts(findings: list[Finding]) -> str:
    counts = Counter(map(_outcome, findings))
    return f'tests="{len(findings)}" failures="{counts["failure"]}" errors="{counts["error"]}" skipped="{counts["skipped"]}"'


def _case(finding: Finding) -> str:
    start, outcome = f'  <testcase classname="{_text(finding["host"])}" name="{finding["check"]}"', _outcome(finding)
    if not outcome:
        return f"{start}/>\n"
    message = _text(f"{label(finding)}: {told(finding)}")
    if outcome == "skipped":
        return f'{start}><skipped message="{message}"/></testcase>\n'
    details = _text(f"Expected: {finding['expected']} Remedy: {finding['remedy']}")
    return f'{start}><{outcome} type="{finding["severity"]}" message="{message}">{details}</{outcome}></testcase>\n'


def stream(report: Report) -> Iterator[str]:
    times = {host["name"]: host["collected_at"] or report["generated_at"] for host in report["hosts"]}
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="gpusec.hardening" {_counts(report["findings"])}>\n'
    for host, group in itertools.groupby(report["findings"], key=lambda finding: finding["host"]):
        findings = list(group)
        yield f' <testsuite name="{_text(host)}" timestamp="{times[host].removesuffix("Z")}" {_counts(findings)}>\n'
        yield from map(_case, findings)
        yield " </testsuite>\n"
    yield "</testsuites>\n"
