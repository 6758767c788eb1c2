"""What the terminal shows: the findings where the report is made, and the verdict at the very end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ...module_utils._core.enforcement import BUSY, NEVER
from ...module_utils._core.text import some
from .._judge.base import DRAIN_REMEDY
from .._judge.findings import Finding
from . import groups, summary

MOST_FINDINGS = 12
MOST_CAUSES = 8
MOST_NOTES = 15
MOST_CHANGES = 8
MOST_HOSTS = 8
MOST_FAILURES = 20
LONGEST_TEXT = 1600
ORDINALS = ("first", "second", "third")
CHANGE_WORDS = {"mended": "fixed"}


def _cut(text: str) -> str:
    """Only against a flood. A cause often comes last, so the middle goes."""
    half = LONGEST_TEXT // 2
    return text if len(text) <= LONGEST_TEXT else f"{text[:half]} [the report has the rest] {text[-half:]}"


def _first_cause(hosts_by_cause: Mapping[str, list[str]]) -> str:
    """Where hosts differ, it says whose it is."""
    (cause, hosts), *others = hosts_by_cause.items()
    return f"on {some(hosts, 3)}: {_cut(cause)} [the report has the other hosts' causes]" if others else _cut(cause)


def _drift(report: groups.Report) -> list[str]:
    if not report["drift"]:
        return []
    changes = [
        {**each, "change": CHANGE_WORDS.get(each["change"], each["change"])} for each in report["drift"]["changes"]
    ]
    counts = ", ".join(f"{count} {name}" for name, count in Counter(each["change"] for each in changes).items())
    return [f"Since {report['drift']['since']}: {counts or 'no change'}"] + [
        f"  {each['change']:<8}{each['subject']:<9}{_cut(each['what'])}: {some(each['hosts'], 3)}"
        for each in changes[:MOST_CHANGES]
    ]


def _answer(report: groups.Report) -> list[str]:
    """To a narrowed report's question: the hosts by name, and those that pass too."""
    lines = []
    for group in groups.by_check(report):
        for name in (name for name in groups.LABELS if group.counts[name] and name != "not_applicable"):
            hosts = [host for row, each in group.rows.items() if row[0] == name for host in each]
            lines.append(f"  {name:<8}{group.about['check']:<27} {len(hosts):>4}: {some(hosts, MOST_HOSTS)}")
    if all(finding["check"] == "host.reachable" for finding in report["findings"].hosts):
        lines.append("  No host that answered has such a finding.")
    return lines


def _worst(report: groups.Report) -> list[str]:
    lines = []
    open_groups = [group for group in groups.by_check(report) if group.label in ("fail", "pending")]
    for group in open_groups[:MOST_FINDINGS]:
        share = groups.hosts_phrase(group.counts[group.label], len(report["hosts"]))
        causes = {told: hosts for (label, _status, told), hosts in group.rows.items() if label == group.label}
        lines.append(
            f"  {group.label:<8}{group.about['severity']:<9}{group.about['check']:<26} {share}: {_first_cause(causes)}"
        )
    if open_groups[MOST_FINDINGS:]:
        lines.append(f"  and {len(open_groups) - MOST_FINDINGS} more in the report")
    return lines


def _unknowns(report: groups.Report) -> list[str]:
    """By cause and not by check, since one cause usually spoils several checks."""
    causes: dict[str, list[Finding]] = {}
    for finding in sorted(report["findings"].hosts, key=lambda finding: finding["check"] != "host.reachable"):
        if groups.label(finding) == "unknown":
            causes.setdefault(finding["observed"], []).append(finding)
    lines = [
        f"  unknown {some(list(dict.fromkeys(each['check'] for each in alike)), 1)} "
        f"on {some(report['findings'].hosts_of(alike), 3)}: {_cut(cause)}"
        for cause, alike in causes.items()
    ]
    return lines[:MOST_CAUSES] + [f"  and {len(lines) - MOST_CAUSES} more causes in the report"] * (
        len(lines) > MOST_CAUSES
    )


def _notes(report: groups.Report) -> list[str]:
    notes = [each for each in groups.notes(report).items() if each[0][0] != "failed"]
    # A warning is said once, so it must not be among those that are cut.
    notes.sort(key=lambda each: each[0][0] != "warning")
    lines = []
    for (kind, step), reasons in notes[:MOST_NOTES]:
        hosts = [host for each in reasons.values() for host in each]
        lines.append(f"{groups.NOTE_TITLES[kind]} on {some(hosts, 3)}: {step}: {_first_cause(reasons)}")
    return lines + [f"and {len(notes) - MOST_NOTES} more notes in the report"] * (len(notes) > MOST_NOTES)


def details(report: groups.Report) -> str:
    total = len(report["hosts"])
    counts = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in groups.totals(report).items())
    lines = [
        f"{total} host{'s' * (total != 1)}, {sum(len(host['gpus'] or ()) for host in report['hosts'])} GPU(s): {counts}"
    ]
    if report["sources"]:
        lines.append(groups.period(report))
    lines += _drift(report)
    lines += [f"Only {', '.join(report['only'])}:", *_answer(report)] if report["only"] else _worst(report)
    return "\n".join(map(groups.printable, lines + _unknowns(report) + _notes(report)))


def _undone(report: groups.Report, is_draining: bool) -> list[str]:
    """What `harden` failed at or had to leave, which needs somebody's attention."""
    notes = groups.notes(report)
    failures = [
        f"Failed on {some(hosts, MOST_HOSTS)}: {step}: {reason}"
        for (kind, step), reasons in notes.items()
        for reason, hosts in reasons.items()
        if kind == "failed"
    ]
    more = [f"and {len(failures) - MOST_FAILURES} more failures in the report"] * (len(failures) > MOST_FAILURES)
    is_waiting = any(reason.startswith((BUSY, NEVER)) for reasons in notes.values() for reason in reasons)
    return [
        *failures[:MOST_FAILURES],
        *more,
        *[f"Some steps wait for an idle host. {DRAIN_REMEDY}"] * (is_waiting and not is_draining),
    ]


def _fix(order: str, fix: summary.Fix, points: int) -> list[str]:
    safe = [f"Lowest safe version for {some(hosts, 3)}: {version}" for version, hosts in fix.safe_versions.items()]
    return [
        "",
        f"Fix {order}{' (optional)' * fix.is_advice}, {fix.points} of {points} risk points: "
        f"{some(list(fix.checks), 4)} on {some(fix.hosts, 3)}",
        *(f"  {line}" for line in (fix.remedy, *safe[:MOST_HOSTS])),
        *[f"  $ {fix.command}"] * bool(fix.command),
    ]


def verdict(report: groups.Report, brief: summary.Summary, is_draining: bool = False) -> str:
    standings = ", ".join(f"{count} {name}" for name, count in brief.hosts.items())
    lines = [
        *_undone(report, is_draining),
        f"Verdict: {brief.headline}" + f" ({standings})" * (len(brief.hosts) > 1) + ".",
        *[f"No answer from {some(brief.unanswered, MOST_HOSTS)}."] * bool(brief.unanswered),
        *(line for order, fix in zip(ORDINALS, brief.fixes) for line in _fix(order, fix, brief.points)),
    ]
    return "\n".join(map(groups.printable, lines))
