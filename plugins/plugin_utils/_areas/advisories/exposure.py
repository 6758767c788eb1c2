"""What the table says of one version of one product, on one day."""

from __future__ import annotations

import datetime
import functools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from .osv import UNDATED
from .table import PRODUCTS, VERSION, part_of

MOST_CVES = 20
Place = tuple[tuple[int, ...], str, int]
# Stands for the CVEs that a `partial` row leaves out. No changelog can name it.
OTHERS = "others of bulletin {}"


@functools.lru_cache(maxsize=1024)
def order(version: str) -> Place:
    """7.14 equals 7.14.0, a release candidate comes before its release, and a packager's suffix does not count."""
    match = VERSION.match(version)
    if not match:
        raise Unreadable(f"{version[:40]!r} is not a version")
    numbers = (*map(int, match[1].split(".")), 0, 0, 0, 0, 0)
    return numbers[:6], match[2] or "release", int(match[3] or 0)


def branch_of(product: str, version: str) -> str:
    """As its maker writes it: Slurm has 25.05."""
    order(version)
    numbers = [*re.findall("[0-9]+", re.split("[^v0-9.]", version)[0]), "0"]
    return ".".join(numbers[: PRODUCTS[product].branch_parts])


class Exposure(NamedTuple):
    branch: str
    is_listed: bool
    # The day that the branch's support ended, if it has.
    ended: str | None
    # Newest first.
    cves: list[str]
    # Those whose bulletin neither fixes this branch nor clears it.
    possible_cves: list[str]

    @property
    def is_clear(self) -> bool:
        return self.is_listed and not (self.ended or self.cves or self.possible_cves)

    def remarks(self) -> list[str]:
        remarks = [
            self.cves and f"is below the fixes for {some(self.cves, MOST_CVES)}",
            self.possible_cves and f"has no fix on its branch for {some(self.possible_cves, MOST_CVES)}",
            self.ended and f"is of branch {self.branch}, whose support ended on {self.ended}",
            not self.is_listed and f"is of branch {self.branch}, which the table does not list",
        ]
        return [remark for remark in remarks if isinstance(remark, str)]


def _models(row: Mapping[str, Any]) -> set[str]:
    return {*row.get("gpus", ()), *row.get("adapters", ())}


class Advisories:
    """One product's part of the table, as it stood on `day`. `models` leaves out what is only for others."""

    def __init__(self, table: Mapping[str, Any], product: str, day: str, models: Collection[str] = ()) -> None:
        self.product, self.label, self.feed, self.day = product, PRODUCTS[product].label, PRODUCTS[product].feed, day
        self.part = part_of(table, product)
        rows = sorted(self.part["advisories"], key=lambda row: row["published"], reverse=True)
        self.known_models = {model for row in rows for model in _models(row)}
        self.rows = [
            row
            for row in rows
            if row["published"] <= day and (not models or not _models(row) or _models(row) & {*models})
        ]

    def staleness(self, policy: Mapping[str, Any]) -> str | None:
        limit = policy["gpusec_advisories_max_age_days"]
        if (datetime.date.fromisoformat(self.day) - datetime.date.fromisoformat(self.part["as_of"])).days <= limit:
            return None
        by_hand = f"no feed covers {self.label}, so take a newer release of the collection, or add the rows and the date by hand"
        return f"that table is over {limit} days old: {f'refresh it from the feed `{self.feed}`' if self.feed else by_hand}"

    def _is_listed(self, branch: str) -> bool:
        listed = [order(each) for each in self.part["branches"] if VERSION.fullmatch(each)]
        is_newer = PRODUCTS[self.product].covers_newer and listed and order(branch) > max(listed)
        return branch in self.part["branches"] or bool(is_newer)

    def _came_later(self, row: Mapping[str, Any], place: Place) -> bool:
        """Whether a version is known to be from after an advisory: it is at or above the newest fix of a later one."""
        dated = [each for each in self.rows if each["fixed"]]
        later = (
            dated[:1]
            if row["published"] == UNDATED
            else [each for each in dated if each["published"] > row["published"]]
        )
        tops = (max(map(order, each["fixed"])) for each in later)
        return any(order(row.get("introduced", "0")) < top <= place for top in tops)

    def _on_branch(self, fixes: Iterable[str], branch: str) -> list[Place]:
        return [order(fix) for fix in fixes if branch_of(self.product, fix) == branch]

    def _may_lack(self, row: Mapping[str, Any], branch: str, place: Place) -> bool:
        """Whether a version may lack a fix that names none for its branch. One that came out with it, or later, has it."""
        if not row["fixed"]:
            return True
        beside = [fix for each in self.rows if each["id"] == row["id"] for fix in each["fixed"]]
        if released_with_it := self._on_branch(beside, branch):
            return place < max(released_with_it)
        earlier = [fix for each in self.rows if each["published"] < row["published"] for fix in each["fixed"]]
        return bool(self._on_branch(earlier, branch)) or place < max(map(order, beside))

    def exposure(self, version: str, backported: Sequence[str] = ()) -> Exposure:
        branch, place = branch_of(self.product, version), order(version)
        cves: list[str] = []
        possible: list[str] = []
        for row in self.rows:
            if branch in row.get("unaffected", ()) or ("introduced" in row and place < order(row["introduced"])):
                continue
            if "last_affected" in row and place > order(row["last_affected"]):
                continue
            named = [cve for cve in row["cves"] or [row["id"]] if cve not in backported]
            named += [OTHERS.format(row["id"])] * row.get("partial", False)
            if row.get("unplaced"):
                possible += named * (not self._came_later(row, place))
            elif own_fixes := self._on_branch(row["fixed"], branch):
                cves += named * (place < max(own_fixes))
            elif PRODUCTS[self.product].unfixed_is_affected:
                cves += named * (not row["fixed"] or place < max(map(order, row["fixed"])))
            else:
                possible += named * self._may_lack(row, branch, place)
        end = self.part["branches"].get(branch, {}).get("end_of_life")
        ended = end if end and end < self.day else None
        return Exposure(
            branch, self._is_listed(branch), ended, list(dict.fromkeys(cves)), list(dict.fromkeys(possible))
        )

    def way_out(self, version: str) -> str:
        fixes = sorted({fix for row in self.rows for fix in row["fixed"] if order(fix) > order(version)}, key=order)
        safe = next((fix for fix in fixes if self.exposure(fix).is_clear), None)
        if safe:
            return f"The lowest safe version is {self._spelt(safe)}"
        # A branch that is newer than every bulletin has no fixed version to name.
        newer = sorted((branch for branch in self.part["branches"] if VERSION.fullmatch(branch)), key=order)
        safe = next((each for each in newer if order(each) > order(version) and self.exposure(each).is_clear), None)
        return f"The lowest safe branch is {safe}" if safe else "The table names no safe version above it"

    def _spelt(self, version: str) -> str:
        """The table has only dots, where these have a dash before the build."""
        before_dash = {"nvidia_ofed": 2, "nvidia_doca": 3}.get(self.product)
        return re.sub(rf"^((?:[0-9]+\.){{{before_dash - 1}}}[0-9]+)\.", r"\1-", version) if before_dash else version

    def name(self, version: str) -> str:
        return f"{self.label} {self._spelt(version)}"

    def describe(self, version: str, exposure: Exposure) -> str:
        return f"{self.name(version)} {'; it '.join(exposure.remarks())}. {self.way_out(version)}"
