"""What changed since an earlier run. What could not be read on either side is never called mended or gone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .._policy.waivers import REACHABLE
from .access_review import Grant
from .base import Check
from .findings import Finding
from .selection import CVE

SUBJECTS = ("findings", "hosts", "gpus", "firmware", "people")
CHANGES = ("new", "changed", "mended", "gone")
OPEN = ("fail", "pending")
# A subject, a change, and what it is.
Change = tuple[str, str, str]


class State(NamedTuple):
    """One host as judged at one time."""

    host: dict[str, Any]
    checks: list[Check]
    findings: list[Finding]
    grants: dict[str, Grant] | None
    # It answered the audit in question, however long ago that was.
    was_heard: bool


def _finding(before: Mapping[str, Any], after: Mapping[str, Any]) -> tuple[str, str] | None:
    was, now = before["status"], after["status"]
    if was == now:
        added = sorted({*CVE.findall(after["observed"])} - {*CVE.findall(before["observed"])})
        return ("new", f"now also names {', '.join(added)}") if added and now in (*OPEN, "waived") else None
    moved = f"was {was}, now {now}".replace("_", " ")
    if now in OPEN:
        return "changed" if was in OPEN else "new", moved
    if was in (*OPEN, "waived") and now in ("pass", "not_applicable"):
        if before["expected"] != after["expected"]:
            return "changed", f"{moved}, under a changed check"
        return "mended" if now == "pass" else "gone", moved
    return ("changed", moved) if {was, now} & {"unknown", "waived"} else None


def _is_replaced(before: Mapping[str, Any], after: Mapping[str, Any]) -> bool:
    return any(before[key] and after[key] and before[key] != after[key] for key in ("vendor", "uuid", "serial"))


def _label(gpu: Mapping[str, Any]) -> str:
    identity = gpu["serial"] or gpu["uuid"]
    return f"{gpu['name'] or gpu['vendor']} at {gpu['pci_address']}" + (f" ({identity})" if identity else "")


def _gpus(before: list[dict[str, Any]], after: list[dict[str, Any]]) -> Iterator[Change]:
    old, new = ({gpu["pci_address"] or gpu["uuid"]: gpu for gpu in gpus} for gpus in (before, after))
    kept = [slot for slot in new if slot in old and not _is_replaced(old[slot], new[slot])]
    yield from (("gpus", "gone", _label(gpu)) for slot, gpu in old.items() if slot not in kept)
    yield from (("gpus", "new", _label(gpu)) for slot, gpu in new.items() if slot not in kept)
    for slot in kept:
        was, now = ({**gpu["firmware"], "driver": gpu["driver_version"]} for gpu in (old[slot], new[slot]))
        for part in now:
            if was.get(part) and now[part] and was[part] != now[part]:
                yield (
                    "firmware",
                    "changed",
                    f"{new[slot]['name'] or new[slot]['vendor']}: {part} was {was[part]}, now {now[part]}",
                )


def _people(before: dict[str, Grant], after: dict[str, Grant]) -> Iterator[Change]:
    yield from (("people", "gone", name) for name in before if name not in after)
    for name, grant in after.items():
        if name not in before:
            yield "people", "new", f"{name} ({grant.kind.replace('_', ' ')})"
            continue
        for field, noun in {"groups": "group", "keys": "key", "sources": "source", "sudo": "sudo rule"}.items():
            was, now = getattr(before[name], field), getattr(grant, field)
            if was is not None and now is not None:
                yield from (
                    ("people", "changed", f"{name} gained the {noun} {each}") for each in now if each not in was
                )
                yield from (("people", "changed", f"{name} lost the {noun} {each}") for each in was if each not in now)


def _changes(before: State | None, after: State) -> Iterator[Change]:
    if before is None:
        yield "hosts", "new", "not in the earlier run"
        return
    if before.was_heard != after.was_heard:
        yield ("hosts", "mended", "answers again") if after.was_heard else ("hosts", "gone", "no longer answers")
    if not after.was_heard:
        return
    earlier, unchanged = {finding["check"]: finding for finding in before.findings}, set(before.findings)
    for name in sorted(earlier.keys() - {check.id for check in after.checks}):
        yield "findings", "changed", f"{name} was {earlier[name]['status']}, and is no longer checked"
    for finding in after.findings:
        if finding not in unchanged and finding["check"] != REACHABLE:
            moved = _finding(earlier.get(finding["check"], {"status": "unknown", "observed": ""}), finding)
            # When a host comes back, only what is wrong with it is news.
            if moved and (before.was_heard or moved[0] == "new"):
                yield "findings", moved[0], f"{finding['check']} {moved[1]}"
    if before.host["gpus"] is not None and after.host["gpus"] is not None:
        yield from _gpus(before.host["gpus"], after.host["gpus"])
    if before.grants is not None and after.grants is not None:
        yield from _people(before.grants, after.grants)


class Drift:
    """Takes one host at a time, and keeps only the changes."""

    def __init__(self) -> None:
        self.hosts: dict[Change, list[str]] = {}
        self.times: set[str] = set()

    def add(self, before: State | None, after: State) -> None:
        if before:
            self.times.add(before.host["collected_at"])
        for change in dict.fromkeys(_changes(before, after)):
            self.hosts.setdefault(change, []).append(after.host["name"])

    def add_gone(self, host: str, collected_at: str) -> None:
        self.times.add(collected_at)
        self.hosts.setdefault(("hosts", "gone", "only in the earlier run"), []).append(host)

    def result(self) -> dict[str, Any]:
        ordered = sorted(self.hosts, key=lambda each: (CHANGES.index(each[1]), SUBJECTS.index(each[0]), each[2]))
        return {
            "since": max(self.times, default=None),
            "changes": [
                {"subject": subject, "change": change, "what": what, "hosts": self.hosts[subject, change, what]}
                for subject, change, what in ordered
            ],
        }
