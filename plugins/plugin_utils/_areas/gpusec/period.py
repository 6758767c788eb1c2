"""Reading a period's stored audits, a day at a time, and its offboarding records."""

from __future__ import annotations

import contextlib
import json
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ....module_utils._core.host import Unreadable
from ..._core.errors import Invalid
from ..._evidence import bundle, evidence
from ..._judge import judge
from ..._judge.history import History, days_between
from ..._judge.selection import Selection
from . import archive
from .archive import Stored
from .recall import Recall, Record, Records, since, with_todays_table

VARIABLE = "gpusec_report_from"
OFFBOARDING_VERSION = 1
# A report's own folders, which have a file for each host and no offboarding.
NOT_SEARCHED = ("evidence", "policy", "policies")


def days_of(recall: Recall) -> list[str]:
    """Empty unless the report is over a period."""
    first = since(recall.policy)
    return days_between(first, evidence.moment(recall.reference)[:10]) if first else []


def _rounds(found: Iterable[Stored]) -> list[dict[str, Stored]]:
    """A day's records, earliest first, with each host at most once in a round. A copy that a report made counts once."""
    by_host: dict[str, dict[str, Stored]] = defaultdict(dict)
    for stored in found:
        by_host[stored.host].setdefault(stored.collected_at, stored)
    rounds: dict[int, dict[str, Stored]] = defaultdict(dict)
    for host, own in by_host.items():
        for from_the_end, stored in enumerate(sorted(own.values(), reverse=True)):
            rounds[from_the_end][host] = stored
    return [rounds[each] for each in sorted(rounds, reverse=True)]


def _records(rounds: list[dict[str, Stored]], policy: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    def load(stored: Stored) -> Record:
        return with_todays_table(archive.load(stored), policy)

    for audited in rounds:
        # A host that was audited alone is still compared with the day's whole fleet.
        fleet = {**rounds[-1], **audited}
        in_fleet = judge.among(Records(fleet, lambda host, fleet=fleet: load(fleet[host])).values())  # type: ignore[misc]
        yield from (in_fleet(load(stored)) for stored in audited.values())


def _offboarding_files(places: Iterable[str]) -> Iterator[Path]:
    for place in (Path(each).expanduser().resolve() for each in places):
        paths = [place]
        for folder, folders, files in os.walk(place, followlinks=True):
            is_deepest = len(Path(folder).relative_to(place).parts) >= archive.MAX_FOLDER_DEPTH
            folders[:] = [name for name in folders if not (is_deepest or name in NOT_SEARCHED or name.startswith("."))]
            paths += [Path(folder, name) for name in files]
        for path in paths:
            is_loose = path.match("offboard-*.json") and not path.with_name(f"gpusec-{path.stem}.zip").exists()
            if is_loose or path.match("gpusec-offboard-*.zip"):
                yield path


def _offboarding(path: Path) -> dict[str, Any]:
    try:
        if path.suffix == ".zip":
            with contextlib.closing(bundle.Contents(path)) as contents:
                record = json.loads(contents.read("offboarding.json"))
        else:
            record = json.loads(bundle.Contents(path.parent).read(path.name))
        if record["schema_version"] != OFFBOARDING_VERSION:
            raise ValueError("it is of a later format, which needs a newer release of this collection")
        evidence.seconds(record["time"])
        return {
            **{field: str(record[field]) for field in ("time", "action", "person", "key", "operator")},
            "done": [str(each["host"]) for each in record["hosts"] if each["outcome"] == "done"],
            "missed": [str(each["host"]) for each in record["hosts"] if each["outcome"] != "done"],
            "left_to_others": [*map(str, record["left_to_others"])],
            "source": str(path),
        }
    except (*bundle.DAMAGED, *evidence.MISSHAPEN) as error:
        raise Invalid(
            f"{path} is not an offboarding record that can be read: {error}. Replace it, or move it away."
        ) from None


def _offboardings(recall: Recall, days: list[str], signers: bundle.Signers | None) -> list[dict[str, Any]]:
    found: dict[tuple[str, ...], dict[str, Any]] = {}
    # Bundles come first, and stand for any loose copy.
    for path in sorted(_offboarding_files(recall.places), key=lambda path: (path.suffix != ".zip", path)):
        record = _offboarding(path)
        if days[0] <= record["time"][:10] <= days[-1]:
            record["signer"] = bundle.verify(path, signers) if path.suffix == ".zip" else None
            found.setdefault((record["time"], record["action"], record["person"], record["key"]), record)
    return list(found.values())


class _Leavers:
    """Who came onto a host's own list between two audits. Release 0.1.0 wrote no record, and a record can be lost."""

    def __init__(self) -> None:
        self.known: dict[str, frozenset[str]] = {}
        self.found: dict[str, dict[str, Any]] = {}

    def add(self, record: Mapping[str, Any]) -> None:
        try:
            people = frozenset(map(str, record["probes"]["accounts"]["offboarded"]["people"]))
        except (Unreadable, *evidence.MISSHAPEN):
            return
        for person in sorted(people - self.known.get(record["host"], people)):
            blank: dict[str, Any] = {"key": "", "operator": "", "done": [], "missed": [], "left_to_others": []}
            seen = {
                "time": record["collected_at"],
                "action": "offboard",
                "person": person,
                "source": None,
                "signer": None,
            }
            self.found.setdefault(person, {**seen, **blank})["done"].append(record["host"])
        self.known[record["host"]] = people


def history_of(days: list[str], recall: Recall, only: Selection) -> History:
    """Each audit is judged under its own policy, as of its own day."""
    policy, signers = recall.policy, bundle.signers_of(recall.policy)

    def find(places: Iterable[str]) -> Iterator[Stored]:
        return (each for each in archive.find(places, VARIABLE, bool(signers)) if recall.fleet.concerns(each.host))

    # Only where each day's records are is kept. They are listed again when their day comes.
    places: dict[str, set[str]] = {day: set() for day in days}
    hosts = set(recall.hosts)
    for stored in find(recall.places):
        if stored.collected_at[:10] in places:
            places[stored.collected_at[:10]].add(str(stored.source))
            hosts.add(stored.host)
    history, leavers = (
        History(days, hosts, lambda check: only.shows(check) or check.id in only.advisory_checks),
        _Leavers(),
    )
    vouched: set[Path] = set()
    for number, day in enumerate(days):
        rounds = _rounds(
            each for each in find(sorted(places[day])) if each.collected_at[:10] == day and each.host in hosts
        )
        fresh = [stored for each in rounds for stored in each.values() if stored.source not in vouched]
        history.sources += archive.vouch(fresh, signers)
        vouched.update(stored.source for stored in fresh)
        for record in _records(rounds, policy):
            history.add(number, record, *judge.results_of(record))
            leavers.add(record)
        history.end_day(number)
    history.finish(len(days) - 1 - math.ceil(policy["gpusec_evidence_max_age_hours"] / 24))
    recorded = _offboardings(recall, days, signers)
    unrecorded = [each for name, each in leavers.found.items() if name not in {record["person"] for record in recorded}]
    history.offboardings = sorted(recorded + unrecorded, key=lambda each: each["time"])
    return history
