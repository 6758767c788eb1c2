"""What a refresh has brought, and which hosts that hits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ....module_utils._core.text import some
from ..._judge import hindsight, judge
from ..._judge.catalogue import BY_AREA
from . import distributions, table, tracker

MOST_FINDINGS = 40
HITS = ("fail", "pending")


def _cves(part: Mapping[str, Any]) -> list[str]:
    """Newest first."""
    return list(dict.fromkeys(cve for row in reversed(part["advisories"]) for cve in row["cves"] or [row["id"]]))


def _line(label: str, as_of: str, was: str | None, remarks: Iterable[str]) -> str:
    date = f"{as_of}{'' if was in (None, as_of) else f', was {was}'}"
    return f"  {label:32}{date:28}{'; '.join(filter(None, remarks))}".rstrip()


def changes(old: Mapping[str, Any], new: Mapping[str, Any], today: str) -> Iterator[str]:
    """A line for each product and each release."""
    for name, part in new["products"].items():
        before = table.part_of(old, name)
        known, product = set(_cves(before)), table.PRODUCTS[name]
        added = [cve for cve in _cves(part) if cve not in known]
        remarks = [f"{len(added)} new: {some(added, 3)}" * bool(added), "has no feed" * (not product.feed)]
        yield _line(product.label, part["as_of"], before["as_of"], remarks)
    for release, part in new["distributions"].items():
        before = old.get("distributions", {}).get(release, {})
        known = distributions.flaw_ids(before)
        flaws = tracker.Tracker(part, release, today).flaws if part != before else []
        fresh = [each for each in flaws if each.id not in known]
        dropped = sorted(known - distributions.flaw_ids(part))
        remarks = [
            f"{len(fresh)} new: {tracker.named(fresh, 3)}" * bool(fresh),
            f"no longer listed: {some(dropped, 3)}" * bool(dropped),
        ]
        yield _line(tracker.label(release), part["as_of"], before.get("as_of"), remarks)


def hits(records: Iterable[Mapping[str, Any]], old: Path, new: Path, today: str) -> Iterator[str]:
    """Each finding that fails or waits under the new table, once, with its hosts. Those that the refresh has changed come first."""
    hosts: dict[tuple[bool, str, str], list[str]] = defaultdict(list)
    checks = [each for each in BY_AREA["advisories"] if "advisories" in each.id]
    cleared: dict[str, list[str]] = defaultdict(list)
    count, silent = 0, []
    for record in records:
        count += 1
        if record["probes"] is None:
            silent.append(record["host"])
            continue
        probes = hindsight.StoredProbes(record["probes"])
        policy = {**hindsight.complete(record["policy"]), "judged_on": today}
        before, after = ({**policy, "gpusec_advisories_file": str(path)} for path in (old, new))
        for check in checks:
            was, verdict = (judge.verdict_of(check, probes, each) for each in (before, after))
            if verdict.status in HITS:
                hosts[verdict == was, check.id, verdict.observed].append(record["host"])
            elif was.status in HITS:
                cleared[check.id].append(record["host"])
    hit = {host for names in hosts.values() for host in names}
    yield f"Hit, by the last evidence: {len(hit)} of {count} hosts." + f" Not heard from: {some(silent)}." * bool(
        silent
    )
    for (is_old, check_id, observed), names in sorted(hosts.items())[:MOST_FINDINGS]:
        yield f"  {check_id}{'' if is_old else ' (new)'} on {some(sorted(names), 10)}"
        yield f"    {observed[: judge.MAX_OBSERVED]}"
    if len(hosts) > MOST_FINDINGS:
        yield f"  And {len(hosts) - MOST_FINDINGS} more. The playbook `report` shows all."
    for check_id, names in sorted(cleared.items()):
        yield f"Cleared by the feed, and not by a patch: {check_id} on {some(sorted(names), 10)}. See that the feed was whole."
