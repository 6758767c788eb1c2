"""history.json, history.csv and failures.csv, and the terminal's lines on a period."""

from __future__ import annotations

import itertools
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ...module_utils._core.text import some
from .._judge.findings import LABELS
from .._judge.history import NO_EVIDENCE, Failure, History, Hosts, numbers_in
from .groups import printable
from .spreadsheet import BYTE_ORDER_MARK, cells

SCHEMA_VERSION = 1
FAILURE_COLUMNS = (
    "check",
    "first_seen",
    "last_seen",
    "ended",
    "outcome",
    "days",
    "days_unseen",
    "may_be_older",
    "advice",
)
OUTCOMES = {
    "open": "still open",
    NO_EVIDENCE: "no later evidence",
    "waived": "waived",
    "not_checked": "no longer checked",
    "not_applicable": "no longer applies",
    "policy_changed": "ended by a change of policy",
    "fixed": "fixed",
}


def _names(history: History, hosts: Hosts) -> list[str]:
    return [history.names[number] for number in numbers_in(hosts)]


def dated(history: History, failure: Failure) -> dict[str, Any]:
    days = {name: getattr(failure, name) for name in ("first_seen", "last_seen", "ended")}
    named = {name: None if day is None else history.days[day] for name, day in days.items()}
    return {**failure._asdict(), **named, "days": failure.days}


def waivers(history: History) -> Iterator[tuple[dict[str, Any], Hosts, Hosts]]:
    """Each with the hosts that had it, and those on which it hid a finding."""
    for waiver, use in sorted(history.waivers.items()):
        seen = {"first_seen": history.days[use.first_seen], "last_seen": history.days[use.last_seen]}
        yield {**waiver._asdict(), **seen}, use.hosts, use.used_on


def _controls(history: History) -> Iterator[dict[str, Any]]:
    for about, counts in history.by_control():
        spans = [list(alike) for _hosts, alike in itertools.groupby(zip(history.days, counts), lambda each: each[1])]
        yield {**about, "spans": [{"first": each[0][0], "last": each[-1][0], "hosts": each[0][1]} for each in spans]}


def as_json(history: History) -> Iterator[str]:
    """One line for each item, so that grep and diff work on it."""
    days = history.days
    lists = {
        "hosts": history.names,
        "days_without_evidence": history.silent_days(),
        "gaps": (
            {"first": days[first], "last": days[last], "hosts": _names(history, hosts)}
            for (first, last), hosts in history.gaps().items()
        ),
        "controls": _controls(history),
        "failures": (
            {**dated(history, each), "hosts": _names(history, hosts)} for each, hosts in history.longest_first()
        ),
        "waivers": (
            {**about, "hosts": _names(history, hosts), "used_on": _names(history, used)}
            for about, hosts, used in waivers(history)
        ),
        "offboardings": history.offboardings,
        "sources": history.sources,
    }
    yield json.dumps({"schema_version": SCHEMA_VERSION, "first": days[0], "last": days[-1]}).removesuffix("}")
    for name, items in lists.items():
        yield f',\n"{name}": ['
        yield from (f"{',' * bool(index)}\n {json.dumps(item)}" for index, item in enumerate(items))
        yield "\n]"
    yield "\n}\n"


def controls_csv(history: History) -> Iterator[str]:
    """A row for each control and day."""
    results = (*LABELS, NO_EVIDENCE)
    yield f"{BYTE_ORDER_MARK}{cells(['framework', 'control', 'title', 'day', *results])}\r\n"
    for about, counts in history.by_control():
        start = cells([about["framework"], about["id"], about["title"]])
        for day, hosts in zip(history.days, counts):
            yield f"{start},{cells([day, *(hosts.get(name, 0) for name in results)])}\r\n"


def failures_csv(history: History) -> Iterator[str]:
    """A row for each failure on each host."""
    yield f"{BYTE_ORDER_MARK}{cells(['host', *FAILURE_COLUMNS])}\r\n"
    for failure, hosts in history.longest_first():
        rest = cells(map(dated(history, failure).get, FAILURE_COLUMNS))
        yield "".join([f"{cells([name])},{rest}\r\n" for name in _names(history, hosts)])


def in_brief(history: History) -> str:
    silent, outcomes = history.silent_days(), Counter[str]()
    failures = [(each, hosts) for each, hosts in history.longest_first() if not each.advice]
    for failure, hosts in failures:
        outcomes[failure.outcome] += hosts.bit_count()
    counts = ", ".join(f"{outcomes[name]} {words}" for name, words in OUTCOMES.items() if outcomes[name])
    lines = [
        f"History of {history.days[0]} to {history.days[-1]}",
        f"  Days with evidence: {len(history.days) - len(silent)} of {len(history.days)}"
        + f". None on {some(silent)}" * bool(silent),
        f"  Failures: {counts or 'none'}",
        *(
            f"  Longest: {each.check} on {some(_names(history, hosts), 3)}, {each.days} day(s) from "
            f"{history.days[each.first_seen]}, {OUTCOMES[each.outcome]}"
            for each, hosts in failures[:1]
        ),
        f"  Waivers: {len(history.waivers)}. Offboardings: {len(history.offboardings)}",
    ]
    return "\n".join(map(printable, lines))
