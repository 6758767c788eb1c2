"""Bringing a table up to date from its publishers' feeds."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ..._core.errors import Invalid
from . import csaf, distributions, feeds, osv, runtimes, table
from .exposure import branch_of


class Refreshed(NamedTuple):
    content: dict[str, Any]
    # Empty if no feed could be used.
    text: str
    warnings: list[str]
    # For each feed, or part of one, that was not taken, the reason.
    refusals: list[str]

    @property
    def as_of(self) -> dict[str, str]:
        return {
            name: part["as_of"] for kind in ("products", "distributions") for name, part in self.content[kind].items()
        }


def render(content: dict[str, Any]) -> str:
    """Each branch and each advisory on one line, so that a review sees rows come and go."""
    indented = json.dumps(content, indent=1)
    return (
        re.sub(r"(?ms)^( {4}[^\n{ ]* ?)(\{$.*?^ {4}\})", lambda row: row[1] + json.dumps(json.loads(row[2])), indented)
        + "\n"
    )


class _Contents:
    """What one feed holds. It is read to its end before any of it is used."""

    def __init__(self, feed: feeds.Feed, today: str, show: feeds.Show) -> None:
        self.bulletins: list[csaf.Bulletin] = []
        self.releases, self.runtimes = distributions.Collector(today), runtimes.Collector(today)
        for name, document in feeds.documents(feed, show):
            try:
                if csaf.is_bulletin(document):
                    self.bulletins.append(csaf.read(document, PurePosixPath(name).name))
                elif osv.is_record(document):
                    self.releases.add(document)
                    self.runtimes.add(document)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                raise ValueError(
                    f"{name} cannot be read: {f'it lacks {error}' if isinstance(error, KeyError) else error}"
                ) from None
        if not (self.bulletins or self.releases.releases or self.runtimes.records or feed.may_be_empty):
            raise ValueError(
                "it holds no CSAF bulletin of NVIDIA's, and no OSV record of Go or of a supported distribution"
            )

    def last_revisions(self) -> list[csaf.Bulletin]:
        return list({each.id: each for each in sorted(self.bulletins, key=lambda bulletin: bulletin.revised)}.values())


def _merge(part: dict[str, Any], product: str, bulletins: list[csaf.Bulletin], today: str) -> list[str]:
    label, warnings = table.PRODUCTS[product].label, []
    known = {row["id"]: row.get("revised", row["published"]) for row in part["advisories"]}
    # A site's own rows have other ids than NVIDIA's numbers.
    last = max(
        (row for row in part["advisories"] if row["id"].isdigit()), key=lambda row: row["published"], default=None
    )
    is_understood = True
    for bulletin in bulletins:
        rows = bulletin.rows[product]
        if rows and bulletin.revised >= known.get(bulletin.id, ""):
            part["advisories"] = [row for row in part["advisories"] if row["id"] != bulletin.id] + rows
            for fix in (fix for row in rows for fix in row["fixed"]):
                part["branches"].setdefault(branch_of(product, fix), {"source": f"NVIDIA's bulletin {bulletin.id}"})
        elif product in bulletin.doubts and bulletin.revised > part["as_of"]:
            is_understood = False
            warnings.append(
                f"Bulletin {bulletin.id} is about the {label}, but {bulletin.doubts[product]}, so the table keeps "
                "its date. Read the bulletin, add any rows by hand, and then set as_of."
            )
    part["advisories"].sort(key=lambda row: (row["published"], row["id"]))
    # The copy is as fresh as its newest bulletin on anything, whatever today's date is.
    if last and last["id"] not in {bulletin.id for bulletin in bulletins}:
        warnings.append(f"The feed lacks bulletin {last['id']}, so it is old or partial. The {label} keeps its date.")
    elif is_understood:
        part["as_of"] = max(part["as_of"], min(today, max(bulletin.revised for bulletin in bulletins)))
    return warnings


def _starting_point(target: Path) -> dict[str, Any]:
    own, shipped = copy.deepcopy(table.load(target if target.exists() else table.SHIPPED)), table.load(table.SHIPPED)
    products = {name: own["products"].get(name) or copy.deepcopy(part) for name, part in shipped["products"].items()}
    # First, since the feeds move as_of on.
    for name, part in copy.deepcopy(shipped["products"]).items():
        _catch_up(products[name], part)
    return {"schema_version": table.SCHEMA_VERSION, "products": products, "distributions": own.get("distributions", {})}


def refresh(target: Path, chosen: Sequence[feeds.Feed], today: str, show: feeds.Show) -> Refreshed:
    """The new content of `target`. It starts from the shipped table where it has nothing of its own."""
    content, warnings, refusals, is_used = _starting_point(target), list[str](), list[str](), False
    products, releases = content["products"], content["distributions"]
    for feed in chosen:
        show(f"Reading {feed.name}")
        try:
            found = _Contents(feed, today, show)
        except ValueError as error:
            refusals.append(f"{feed.name} was not taken: {error}.")
            continue
        for product in csaf.TITLES if found.bulletins else ():
            warnings += _merge(products[product], product, found.last_revisions(), today)
        if found.runtimes.records:
            warnings += runtimes.merge(products, found.runtimes, feed.name)
        before = dict(releases)
        refusals += distributions.merge(releases, found.releases, feed.name)
        is_used |= bool(found.bulletins or found.runtimes.records) or any(
            part is not before.get(name) for name, part in releases.items()
        )
    content["distributions"] = dict(sorted(releases.items()))
    text = render(content) if is_used else ""
    if len(text) > table.MAX_BYTES:
        raise Invalid(f"The table would be larger than {table.MAX_BYTES >> 20} MiB. Keep one for each distribution.")
    return Refreshed(content, text, warnings, refusals)


def _catch_up(part: dict[str, Any], shipped: dict[str, Any]) -> None:
    """Take what a newer release of the collection knows, and keep the rows that only the site has."""
    is_newer = shipped["as_of"] > part["as_of"]
    # Whatever the dates: the bulletins that made a site's table fresh give no end of life.
    for name, branch in shipped["branches"].items():
        own = part["branches"].setdefault(name, branch)
        own_end, end = own.get("end_of_life"), branch.get("end_of_life")
        # The source goes with the date.
        if (end and (is_newer or not own_end or end < own_end)) or (is_newer and not own_end):
            own.update(branch)
    if is_newer:
        ids = {row["id"] for row in shipped["advisories"]}
        extra = [row for row in part["advisories"] if row["id"] not in ids]
        part.update(shipped, advisories=shipped["advisories"] + extra, branches=part["branches"])
