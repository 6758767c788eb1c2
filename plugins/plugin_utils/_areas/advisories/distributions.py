"""Making the distributions' parts of the table from their records in OSV."""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ....module_utils._core.text import some, version_key
from . import cvss, osv, tracker
from .osv import Record, Span
from .tracker import PUBLISHERS, UNRATED, Flaw

KERNELS = re.compile(r"kernel|linux(?!-(meta|signed|restricted|firmware|base|ftpd|atm))(-[a-z0-9.-]+)?")
OTHERS = re.compile(
    r"openssh|sudo|rust-sudo-rs|glibc|podman|libpod|crun|(runc|containerd|docker\.io)(-app)?|slurm(-wlm)?|munge"
)
WORDS = {**{name: name for name in tracker.RATINGS}, "negligible": "low", "moderate": "medium", "important": "high"}
# Errata that fix bugs or add features, and Ubuntu's notices of live patches.
NO_FIX_OF_A_PACKAGE = re.compile(r"[A-Z]{2}[BE]A-|LSN-")
# A publisher does drop a record now and then, on finding that a release never had the flaw.
MOST_LOST_SHARE, MOST_LOST = 0.02, 3


@functools.lru_cache(maxsize=4096)
def _release(ecosystem: str) -> str | None:
    for name, publisher in PUBLISHERS.items():
        if (match := re.fullmatch(publisher.ecosystems, ecosystem)) and int(match[1].split(".")[0]) >= publisher.oldest:
            return f"{name}:{match[1]}"
    return None


def _rating(record: Record, affected: Record) -> str:
    own = affected.get("ecosystem_specific") or {}
    graded = [
        each["score"] for part in (affected, record) for each in part.get("severity") or () if each["type"] == "Ubuntu"
    ]
    said = [own.get("urgency"), own.get("ubuntu_priority"), *graded, str(record.get("summary")).partition(":")[0]]
    words = (str(each).lower().strip("*") for each in said)
    return next((WORDS.get(each, each) for each in words if each in WORDS or each == "unimportant"), UNRATED)


def _score(record: Record) -> float:
    return max(
        (cvss.score(each["score"]) for each in record.get("severity") or () if each["type"] == "CVSS_V3"), default=0.0
    )


class _Release:
    def __init__(self) -> None:
        self.as_of = osv.UNDATED
        self.flaws: dict[str, Flaw] = {}
        # By whether it is from the flaw's own record, and then by source package and span.
        self.ids: dict[tuple[bool, str, Span], list[str]] = defaultdict(list)


class Collector:
    """Takes one feed's records one at a time, and keeps the little that the table needs."""

    def __init__(self, today: str) -> None:
        self.today = today
        self.releases: dict[str, _Release] = defaultdict(_Release)
        self.records: Counter[str] = Counter()
        # The flaws that have a record of their own. A notice covers several, for several packages, and is less exact.
        self.own: set[str] = set()
        self.withdrawn: set[str] = set()

    def _entries(self, record: Record) -> Iterator[tuple[str, str, Record]]:
        for affected in record.get("affected") or ():
            package = affected.get("package") or {}
            if release := _release(package.get("ecosystem", "")):
                yield release, package["name"], affected

    def add(self, record: Record) -> None:
        entries = list(self._entries(record))
        if not entries:
            return
        names, is_own = osv.cves(record), bool(osv.CVE.search(record["id"]))
        modified = osv.day(record, "modified")
        self.records.update({release for release, _source, _affected in entries})
        for release in {each[0] for each in entries if modified <= self.today}:
            self.releases[release].as_of = max(self.releases[release].as_of, modified)
        if record.get("withdrawn"):
            self.withdrawn.update(names or [record["id"]])
        elif names or not NO_FIX_OF_A_PACKAGE.match(record["id"]):
            self.own.update(names * is_own)
            if not record["id"].startswith("LSN-"):
                self._keep(record, entries, names or [osv.word(record["id"])], is_own)

    def _keep(self, record: Record, entries: list[tuple[str, str, Record]], names: list[str], is_own: bool) -> None:
        found: dict[tuple[str, str], dict[bool, set[Span]]] = defaultdict(lambda: defaultdict(set))
        ratings: dict[str, set[str]] = defaultdict(set)
        for release, source, affected in entries:
            ecosystem = affected["package"]["ecosystem"]
            # The FIPS and real-time archives have kernels under names of their own, and other packages under the usual ones.
            is_watched = KERNELS.fullmatch(source) or (OTHERS.fullmatch(source) and "FIPS" not in ecosystem)
            if is_watched and (rating := _rating(record, affected)) != "unimportant":
                found[release, source][":Pro:" in ecosystem].update(osv.spans(affected))
                ratings[release].add(rating)
        for (release, source), by_archive in found.items():
            # A fix that needs no subscription comes first.
            fixes = ({span for span in by_archive[is_paid] if span.fixed} for is_paid in (False, True))
            open_ended = {span for span in by_archive[False] if span.introduced and not span.fixed}
            for span in (next(filter(None, fixes), set()) | open_ended) or {*by_archive[False], *by_archive[True]}:
                self.releases[release].ids[is_own, source, span].extend(names)
        published, score = osv.day(record, "published"), _score(record) if found else 0.0
        for release, given in ratings.items():
            rating, flaws = max(given, key=lambda each: tracker.RATINGS.get(each, 0)), self.releases[release].flaws
            for name in names:
                known = flaws.get(name, new := Flaw(name, published, rating, score))
                better = new if is_own else known if name in self.own else max(known, new, key=Flaw.weight)
                flaws[name] = better._replace(published=min(known.published, published))

    def part(self, release: str, source: str) -> dict[str, Any]:
        found = self.releases[release]
        ids: dict[tuple[str, Span], list[str]] = defaultdict(list)
        for (is_own, package, span), names in found.ids.items():
            ids[package, span] += names if is_own else (name for name in names if name not in self.own)
        used = sorted({name for names in ids.values() for name in names}, key=lambda name: (version_key(name), name))
        places = {name: place for place, name in enumerate(used)}
        packages: dict[str, dict[str, str]] = defaultdict(dict)
        for package, span in sorted(key for key, names in ids.items() if names):
            packages[package][tracker.written(span)] = tracker.packed(places[name] for name in ids[package, span])
        flaws = [" ".join(map(str, found.flaws[name])) for name in used]
        return {"as_of": found.as_of, "source": source, "flaws": flaws, "packages": dict(packages)}


def flaw_ids(part: Mapping[str, Any]) -> set[str]:
    return {str(line).partition(" ")[0] for line in part.get("flaws", ())}


def _why_an_extract(new: Mapping[str, Any], count: int) -> str | None:
    if count < osv.LEAST_RECORDS:
        return f"it has only {count} of the release's records, and a whole feed has {osv.LEAST_RECORDS} or more"
    return None if any(map(KERNELS.fullmatch, new["packages"])) else "it has no record on the kernel"


def _why_refused(new: Mapping[str, Any], old: Mapping[str, Any] | None, withdrawn: set[str]) -> str | None:
    if new["as_of"] == osv.UNDATED:
        return "none of its records has a date up to today"
    if not old:
        return None
    if new["as_of"] < old["as_of"]:
        return f"it ends on {new['as_of']}, and the table has that of {old['as_of']}"
    lost = sorted(flaw_ids(old) - flaw_ids(new) - withdrawn)
    if len(lost) > max(MOST_LOST, MOST_LOST_SHARE * len(old["flaws"])):
        return f"it lacks {some(lost, 3)}, which the table has, so it looks incomplete"
    gone = sorted(
        name for name in old["packages"].keys() - new["packages"].keys() if len(old["packages"][name]) > MOST_LOST
    )
    return f"it has nothing on {some(gone, 3)}, which the table has, so it looks incomplete" if gone else None


def merge(parts: dict[str, Any], collected: Collector, source: str) -> Iterator[str]:
    """Replaces each release's part, and gives the reason for each that it does not."""
    made = {release: collected.part(release, source) for release in sorted(collected.releases)}
    extracts = {release: _why_an_extract(new, collected.records[release]) for release, new in made.items()}
    for release, new in made.items():
        # A whole feed of one release has a few records that also name another.
        if extracts[release] and not all(extracts.values()):
            continue
        if why := extracts[release] or _why_refused(new, parts.get(release), collected.withdrawn):
            yield f"{source} was not taken for {tracker.label(release)}: {why}."
        else:
            parts[release] = new
