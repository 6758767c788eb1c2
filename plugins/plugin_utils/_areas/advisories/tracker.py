"""A distribution's part of the table: its form, and what it says of one version of one source package."""

from __future__ import annotations

import datetime
import functools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from ....module_utils._core.host import Unreadable
from ....module_utils._core.packages.installed import compare_versions, upstream_version
from ....module_utils._core.text import some, version_key
from .osv import Span


class Publisher(NamedTuple):
    label: str
    # Its name in gpusec_advisories_feeds.
    feed: str
    database: str
    # OSV's names for a release, whose number is the group.
    ecosystems: str
    oldest: int


# By the ID in os-release.
PUBLISHERS = {
    "debian": Publisher("Debian", "debian", "dpkg", r"Debian:([0-9]+)", 12),
    "ubuntu": Publisher("Ubuntu", "ubuntu", "dpkg", r"Ubuntu(?::[A-Za-z-]+)*:([0-9]+\.[0-9]+)(?::[A-Za-z-]+)*", 22),
    "almalinux": Publisher("AlmaLinux", "almalinux", "rpm", r"AlmaLinux:([0-9]+)", 9),
    "rocky": Publisher("Rocky Linux", "rocky", "rpm", r"Rocky Linux:([0-9]+)", 9),
    "rhel": Publisher("RHEL", "redhat", "rpm", r"Red Hat:enterprise_linux:([0-9]+)(?:\.[0-9]+)?(?:::\w+)?", 9),
}
# Worst last, with the least CVSS score of each.
RATINGS = {"low": 0.1, "medium": 4.0, "high": 7.0, "critical": 9.0}
UNRATED = "-"
SIGNS = {">=": "introduced", "<": "fixed", "<=": "last_affected"}
MOST_NAMED = 8


class Flaw(NamedTuple):
    id: str
    published: str
    # The distribution's own.
    rating: str
    score: float

    def __str__(self) -> str:
        grade = self.rating if self.rating != UNRATED else f"CVSS {self.score}" if self.score else ""
        return f"{self.id} ({grade})" if grade else self.id

    def weight(self) -> tuple[float, float, str, str]:
        by_score = max((least for least in RATINGS.values() if self.score >= least), default=0)
        return RATINGS.get(self.rating, by_score), self.score, self.published, self.id


def label(release: str) -> str:
    name, _colon, number = release.partition(":")
    return f"{PUBLISHERS[name].label if name in PUBLISHERS else name} {number}".strip()


def written(span: Span) -> str:
    return " ".join(sign + getattr(span, bound) for sign, bound in SIGNS.items() if getattr(span, bound)) or "*"


def _span(text: str) -> Span:
    if not re.fullmatch(r"\*|(>=\S+)? ?(<=?\S+)?", text):
        raise ValueError(f"{text[:60]!r} is not a range of versions")
    return Span(**{SIGNS[sign]: version for sign, version in re.findall(r"(>=|<=|<)(\S+)", text)})


def packed(places: Iterable[int]) -> str:
    """As `0-3 7`. Ubuntu has a hundred kernels, which share thousands of flaws."""
    runs = (
        [place for _index, place in run]
        for _gap, run in groupby(enumerate(sorted({*places})), lambda each: each[1] - each[0])
    )
    return " ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _unpacked(text: str, count: int) -> Iterator[int]:
    for run in text.split():
        first, _dash, last = run.partition("-")
        if not int(first) <= int(last or first) < count:
            raise ValueError(f"{run[:40]} is not among its flaws")
        yield from range(int(first), int(last or first) + 1)


def _flaw(line: str) -> Flaw:
    name, published, rating, score = line.split()
    return Flaw(name, str(datetime.date.fromisoformat(published)), rating, float(score))


def named(flaws: Collection[Flaw], most: int = MOST_NAMED) -> str:
    """The worst first."""
    return some([str(each) for each in sorted(flaws, key=Flaw.weight, reverse=True)], most)


class Standing(NamedTuple):
    # Fixed in a later version.
    lacking: set[Flaw]
    # The lowest version that has all of those fixes.
    fix: str
    unfixed: set[Flaw]
    mended: set[Flaw]


class Tracker:
    """One release, as it stood on `day`."""

    def __init__(self, part: Mapping[str, Any], release: str, day: str) -> None:
        self.part, self.day, self.label = part, day, label(release)
        self.publisher = PUBLISHERS[release.partition(":")[0]]
        self.as_of: str = part["as_of"]
        self.rows = functools.cache(self._rows)
        self.standing = functools.cache(self._standing)

    @functools.cached_property
    def flaws(self) -> list[Flaw]:
        return list(map(_flaw, self.part["flaws"]))

    def _rows(self, source: str) -> list[tuple[Span, list[Flaw]]]:
        try:
            rows = self.part["packages"].get(source, {}).items()
            listed = [
                (_span(span), [self.flaws[each] for each in _unpacked(text, len(self.flaws))]) for span, text in rows
            ]
        except (ValueError, TypeError, AttributeError) as error:
            raise Unreadable(f"the table's part on {self.label} is damaged ({error}): refresh it") from error
        known = ((span, [each for each in flaws if each.published <= self.day]) for span, flaws in listed)
        return [(span, flaws) for span, flaws in known if flaws]

    def compare(self, left: str, right: str) -> int:
        return compare_versions(left, right, self.publisher.database)

    def highest(self, versions: Iterable[str]) -> str:
        return max(versions, key=functools.cmp_to_key(self.compare), default="")

    def _standing(self, source: str, version: str) -> Standing:
        lacking, unfixed, mended, fixes = set[Flaw](), set[Flaw](), set[Flaw](), []
        for span, flaws in self.rows(source):
            if span.introduced and self.compare(version, span.introduced) < 0:
                continue
            if span.fixed and self.compare(version, span.fixed) < 0:
                lacking.update(flaws)
                fixes.append(span.fixed)
            elif span.fixed or (span.last_affected and self.compare(version, span.last_affected) > 0):
                mended.update(flaws)
            else:
                unfixed.update(flaws)
        return Standing(lacking, self.highest(fixes), unfixed - lacking, mended - lacking - unfixed)

    def is_ahead(self, source: str, version: str, parts: int = 9) -> bool:
        """Whether its upstream version is beyond any that the release has fixed, as a build from elsewhere would be."""
        top = self.highest(span.fixed for span, _flaws in self.rows(source) if span.fixed)
        return not top or version_key(upstream_version(version))[:parts] > version_key(upstream_version(top))[:parts]

    def last_fixed(self, source: str) -> str:
        """The day of the newest flaw that it has a fix for."""
        return max((each.published for span, flaws in self.rows(source) if span.fixed for each in flaws), default="")

    @functools.cached_property
    def lists_unfixed(self) -> bool:
        """Errata speak only of what has been fixed, so their silence clears nothing."""
        return any("*" in spans for spans in self.part["packages"].values())

    def days_since(self, day: str) -> int:
        return (datetime.date.fromisoformat(self.day) - datetime.date.fromisoformat(day)).days
