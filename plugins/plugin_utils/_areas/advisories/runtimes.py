"""Rows for runc, containerd and Docker, from the OSV records of their Go modules."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import osv
from .exposure import branch_of, order
from .osv import Record, Span
from .table import PRODUCTS, VERSION

SOURCE = "OSV"


class Module(NamedTuple):
    product: str
    # The product's versions that it covers: from the first, and below the last.
    first: str = ""
    last: str = ""
    # From Docker Engine 29 on, the module's versions are not the product's.
    has_own_numbers: bool = False


MODULES = {
    "github.com/opencontainers/runc": Module("runc"),
    "github.com/containerd/containerd": Module("containerd", last="2.0.0"),
    "github.com/containerd/containerd/v2": Module("containerd", first="2.0.0-alpha"),
    "github.com/docker/docker": Module("docker", last="29.0.0"),
    "github.com/moby/moby": Module("docker", last="29.0.0"),
    "github.com/moby/moby/v2": Module("docker", first="29.0.0-alpha", has_own_numbers=True),
}


def _version(text: str) -> str:
    match = VERSION.match(text)
    if text and not match:
        raise ValueError(f"{text[:60]!r} is not a version")
    return match[0].removeprefix("v") if match else ""


def _spans(affected: Record) -> Iterator[Span]:
    """GitHub puts a bound that is no version of the module beside the ranges."""
    bound = (affected.get("database_specific") or {}).get("last_known_affected_version_range", "")
    known = re.fullmatch(r"(<=?) (\S+)", bound)
    for span in osv.spans(affected):
        closed = {"fixed" if known[1] == "<" else "last_affected": known[2]} if known and not any(span[1:]) else {}
        yield Span(*map(_version, span._replace(**closed)))


def _bounds(found: list[tuple[Module, Span]]) -> Iterator[dict[str, Any]]:
    has_successor = any(module.first for module, _span in found)
    placed = [span.fixed for module, span in found if span.fixed and not module.has_own_numbers]
    for module, span in found:
        if module.has_own_numbers:
            if not any(order(fix) >= order(module.first) for fix in placed):
                yield {"fixed": [], "introduced": module.first, **({"unplaced": True} if span.fixed else {})}
            continue
        fix = span.fixed or ("" if span.last_affected or not has_successor else module.last)
        start = max(filter(None, (span.introduced, module.first)), key=order, default="")
        bounds = {"introduced": start, "last_affected": span.last_affected}
        yield {"fixed": [fix] * bool(fix), **{name: version for name, version in bounds.items() if version}}


class Collector:
    def __init__(self, today: str) -> None:
        self.today, self.as_of, self.records = today, osv.UNDATED, 0
        # By product and id. A withdrawn record has no rows.
        self.rows: dict[str, dict[str, list[dict[str, Any]]]] = {each.product: {} for each in MODULES.values()}
        self.aliases: dict[str, set[str]] = {}

    def add(self, record: Record) -> None:
        entries = [
            each for each in record.get("affected") or () if (each.get("package") or {}).get("ecosystem") == "Go"
        ]
        if not entries:
            return
        self.records += 1
        if (modified := osv.day(record, "modified")) <= self.today:
            self.as_of = max(self.as_of, modified)
        ours = [(MODULES[name], each) for each in entries if (name := each["package"]["name"]) in MODULES]
        for product in {module.product for module, _affected in ours}:
            name = osv.word(record["id"])
            found = [(module, span) for module, each in ours if module.product == product for span in _spans(each)]
            about = {"id": name, "published": osv.day(record, "published"), "revised": modified, "source": SOURCE}
            rows = [{**about, "cves": osv.cves(record), **bounds} for bounds in _bounds(found)]
            unique = [row for index, row in enumerate(rows) if row not in rows[:index]]
            self.rows[product][name] = [] if record.get("withdrawn") else unique
            self.aliases[name] = {name, *(record.get("aliases") or ())}


def _take(part: dict[str, Any], product: str, collected: Collector) -> None:
    records = collected.rows[product]
    revised = {row["id"]: row.get("revised", "") for row in part["advisories"] if row["source"] == SOURCE}
    fresh = {name for name, rows in records.items() if not rows or rows[0]["revised"] >= revised.get(name, "")}
    kept = [row for row in part["advisories"] if row["source"] != SOURCE or row["id"] not in fresh]
    # Go's own record of a flaw is made from GitHub's, and is the less exact. A row by hand comes before both.
    for name in sorted(fresh, key=lambda name: (name.startswith("GO-"), name)):
        told = {each for row in kept for each in (row["id"], *row["cves"])}
        rows = records[name]
        if rows and not (name in told or (name.startswith("GO-") and collected.aliases[name] & told)):
            kept += [] if rows[0]["cves"] and told >= {*rows[0]["cves"]} and not name.startswith("GHSA-") else rows
    part["advisories"] = sorted(kept, key=lambda row: (row["published"], row["id"]))
    top = max((order(branch) for branch in part["branches"] if VERSION.fullmatch(branch)), default=order("0"))
    for row in kept:
        for branch in (branch_of(product, fix) for fix in row["fixed"]):
            if order(branch) > top:
                part["branches"].setdefault(branch, {"source": row["id"]})


def merge(products: dict[str, Any], collected: Collector, source: str) -> Iterator[str]:
    """No row is lost but to a later word on it. Gives the reason for each product that keeps its date."""
    for product, records in collected.rows.items():
        part, label = products[product], PRODUCTS[product].label
        lacking = sorted({row["id"] for row in part["advisories"] if row["source"] == SOURCE} - records.keys())
        _take(part, product, collected)
        if lacking or not records or collected.records < osv.LEAST_RECORDS:
            what = (
                f"lacks {lacking[0]}"
                if lacking
                else "has no record on it"
                if not records
                else f"has only {collected.records} records"
            )
            yield f"{label} keeps its date: {source} {what}, so it is old or partial."
        elif collected.as_of < part["as_of"]:
            yield f"{label} keeps its date: {source} has no record from {part['as_of']} or later."
        else:
            part["as_of"] = collected.as_of
