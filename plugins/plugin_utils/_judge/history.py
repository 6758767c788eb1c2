"""What a period's audits show. It takes one record at a time and keeps only what changes, so a quiet day costs nothing."""

from __future__ import annotations

import datetime
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._core.errors import Invalid
from .._policy import waivers
from . import controls
from .base import Check
from .drift import OPEN
from .findings import LABELS, Finding

MOST_DAYS = 3660
NO_EVIDENCE = "no_evidence"
# Stands for a day on which a host has no evidence, in place of a profile's number.
ABSENT = -1
# A set of hosts, as a bit for each one's number.
Hosts = int


def days_between(first: str, last: str) -> list[str]:
    start, end = map(datetime.date.fromisoformat, (first, last))
    if start > end:
        raise Invalid(f"gpusec_report_since is {first}, which is after the report's last day, {last}.")
    if (end - start).days >= MOST_DAYS:
        raise Invalid(f"gpusec_report_since is {first}, and a period has at most {MOST_DAYS} days. Give a later day.")
    return [(start + datetime.timedelta(offset)).isoformat() for offset in range((end - start).days + 1)]


def numbers_in(hosts: Hosts) -> list[int]:
    return [number for number, bit in enumerate(reversed(f"{hosts:b}")) if bit == "1"]


class Failure(NamedTuple):
    """Its days are offsets into the period."""

    check: str
    first_seen: int
    last_seen: int
    # The day of the audit that showed it to be over.
    ended: int | None
    # fixed, waived, not_applicable, not_checked or policy_changed if it has ended; otherwise open or no_evidence.
    outcome: str
    # No earlier audit of the period showed the host without it.
    may_be_older: bool
    # The days within it on which no audit judged the check.
    days_unseen: int
    advice: bool

    @property
    def days(self) -> int:
        return (self.last_seen if self.ended is None else self.ended) - self.first_seen


class Waiver(NamedTuple):
    check: str
    reason: str
    approver: str
    expires: str


@dataclass
class WaiverUse:
    first_seen: int
    last_seen: int
    # Those whose policy had it, and those on which it hid a finding.
    hosts: Hosts = 0
    used_on: Hosts = 0


@dataclass(slots=True)
class _Open:
    expected: str
    first_seen: int
    last_seen: int
    may_be_older: bool
    advice: bool
    days_unseen: int = 0
    # The host's latest record showed it.
    is_current: bool = True


def _outcome(failure: _Open, finding: Finding | None) -> str:
    """Only a pass of the same check is a fix. A check that the policy gave nothing to go by has stopped looking."""
    if finding is None or not finding.is_examined or finding["expected"] != failure.expected:
        return "not_checked"
    return "fixed" if finding["status"] == "pass" else str(finding["status"])


class History:
    """Give it each host's records in the order of time, and then call `finish`."""

    def __init__(self, days: list[str], hosts: Iterable[str], is_shown: Callable[[Check], bool]) -> None:
        self.days, self.names, self.is_shown = days, sorted(hosts), is_shown
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.checks: dict[Check, None] = {}
        # Each distinct way in which a host stood on every control, as a letter for each of `columns`.
        self.columns: dict[str, int] = {}
        self.profiles: dict[str, int] = {}
        # For each host, the days on which its profile changed, and the profile from then on.
        self.changes: list[list[tuple[int, int]]] = [[] for _name in self.names]
        self.failures: dict[Failure, Hosts] = defaultdict(int)
        self.waivers: dict[Waiver, WaiverUse] = {}
        self.offboardings: list[dict[str, Any]] = []
        self.sources: list[dict[str, Any]] = []
        self._today: dict[int, int] = {}
        self._open: list[dict[str, _Open]] = [{} for _name in self.names]
        # For each host, a bit for each check that has been seen not to fail.
        self._bits: dict[str, int] = {}
        self._cleared = [0] * len(self.names)

    def add(self, day: int, record: Mapping[str, Any], checks: list[Check], findings: Mapping[Check, Finding]) -> None:
        host, has_answered = self.numbers[record["host"]], record["probes"] is not None
        self.checks.update(dict.fromkeys(checks))
        self._today[host] = self._profile(checks, findings) if has_answered else ABSENT
        shown = {check.id: finding for check, finding in findings.items() if self.is_shown(check)}
        self._follow(day, host, shown, has_answered)
        for name, each in waivers.covering(
            {"gpusec_waivers": (), **record["policy"]}, record["host"], record.get("groups", ())
        ).items():
            if name in shown:
                waiver = Waiver(name, each["reason"], each["approver"], each["expires"])
                use = self.waivers.setdefault(waiver, WaiverUse(day, day))
                use.last_seen, use.hosts = day, use.hosts | 1 << host
                use.used_on |= (shown[name]["status"] == "waived") << host

    def end_day(self, day: int) -> None:
        """A host's last record of the day stands for that day, and for no other."""
        for host, changes in enumerate(self.changes):
            profile = self._today.get(host, ABSENT)
            if not changes or changes[-1][1] != profile:
                changes.append((day, profile))
        self._today.clear()

    def finish(self, current_from: int) -> None:
        """A failure is still open if it was last seen on the day `current_from` or later."""
        for host, failures in enumerate(self._open):
            for name, each in list(failures.items()):
                is_open = each.is_current and each.last_seen >= current_from
                self._close(host, name, None, "open" if is_open else NO_EVIDENCE)

    def _profile(self, checks: list[Check], findings: Mapping[Check, Finding]) -> int:
        labels = tuple([findings[check].label if findings[check].is_examined else "unknown" for check in checks])
        worst = controls.worst_by_control(tuple(checks), labels, LABELS)
        for control in worst.keys() - self.columns.keys():
            self.columns[control] = len(self.columns)
        letters = "".join([str(LABELS.index(worst[each])) if each in worst else "-" for each in self.columns])
        return self.profiles.setdefault(letters.rstrip("-"), len(self.profiles))

    def _follow(self, day: int, host: int, findings: Mapping[str, Finding], has_answered: bool) -> None:
        failures = self._open[host]
        for name, failure in list(failures.items()):
            finding = findings.get(name)
            failure.is_current = bool(finding and finding["status"] in OPEN)
            is_unseen = finding["status"] == "unknown" if finding else not has_answered
            if is_unseen:
                continue
            failure.days_unseen += max(0, day - failure.last_seen - 1)
            if not failure.is_current:
                self._close(host, name, day, _outcome(failure, finding))
            elif finding and finding["advice"] != failure.advice:
                # Time as optional advice is no time in breach of the policy.
                self._close(host, name, day, "policy_changed")
                self._cleared[host] |= self._bits[name]
        for name, finding in findings.items():
            bit = self._bits.setdefault(name, 1 << len(self._bits))
            if finding["status"] in OPEN:
                fresh = _Open(finding["expected"], day, day, not self._cleared[host] & bit, finding["advice"])
                failure = failures.setdefault(name, fresh)
                failure.last_seen, failure.expected = day, finding["expected"]
            elif finding["status"] in ("pass", "not_applicable") and finding.is_examined:
                self._cleared[host] |= bit
            elif finding["status"] != "unknown":
                # It may have failed all along, behind a waiver or unexamined.
                self._cleared[host] &= ~bit

    def _close(self, host: int, name: str, day: int | None, outcome: str) -> None:
        each = self._open[host].pop(name)
        failure = Failure(
            name, each.first_seen, each.last_seen, day, outcome, each.may_be_older, each.days_unseen, each.advice
        )
        self.failures[failure] |= 1 << host

    def spans(self) -> Iterator[tuple[int, int, int, int]]:
        """Each host's number, a profile, its first day, and the day after its last."""
        for host, changes in enumerate(self.changes):
            for (first, profile), (end, _next) in zip(changes, [*changes[1:], (len(self.days), ABSENT)]):
                yield host, profile, first, end

    def gaps(self) -> dict[tuple[int, int], Hosts]:
        """By first and last day, the hosts with no evidence."""
        found: dict[tuple[int, int], Hosts] = defaultdict(int)
        for host, profile, first, end in self.spans():
            if profile == ABSENT:
                found[first, end - 1] |= 1 << host
        return dict(sorted(found.items()))

    def silent_days(self) -> list[str]:
        """Those on which no host has evidence."""
        heard = {
            day for first, end in {each[2:] for each in self.spans() if each[1] != ABSENT} for day in range(first, end)
        }
        return [name for day, name in enumerate(self.days) if day not in heard]

    def longest_first(self) -> list[tuple[Failure, Hosts]]:
        return sorted(self.failures.items(), key=lambda item: (item[0].advice, -item[0].days, *item[0][:2]))

    def described(self) -> dict[str, dict[str, Any]]:
        """The controls, less any that only a silent host had."""
        return {
            name: about
            for name, about in controls.described(self.checks, self.is_shown).items()
            if name in self.columns
        }

    def by_control(self) -> Iterator[tuple[dict[str, Any], list[dict[str, int]]]]:
        """Each control, and for each day its hosts by their worst result."""
        steps: Counter[tuple[int, int]] = Counter()
        for _host, profile, first, end in self.spans():
            steps[first, profile] += 1
            steps[end, profile] -= 1
        profiles = list(self.profiles)
        for control, about in self.described().items():
            column, counts, days = self.columns[control], Counter[str](), []
            moves: list[Counter[str]] = [Counter() for _day in range(len(self.days) + 1)]
            for (day, profile), step in steps.items():
                letter = "" if profile == ABSENT else profiles[profile][column : column + 1] or "-"
                if letter != "-":
                    moves[day][LABELS[int(letter)] if letter else NO_EVIDENCE] += step
            for move in moves[:-1]:
                counts.update(move)
                days.append({name: counts[name] for name in (*LABELS, NO_EVIDENCE) if counts[name]})
            yield about, days
