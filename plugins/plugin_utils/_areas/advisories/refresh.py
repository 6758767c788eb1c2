"""Bringing NVIDIA's part of a table up to date from a folder of its bulletins."""

from __future__ import annotations

import copy
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from ..._core.errors import Invalid
from . import csaf, table
from .exposure import branch_of


class Refreshed(NamedTuple):
    text: str
    as_of: dict[str, str]
    warnings: list[str]


def render(content: dict[str, Any]) -> str:
    """Each branch and each advisory on one line, so that a review sees rows come and go."""
    indented = json.dumps(content, indent=1)
    return (
        re.sub(r"(?ms)^( {4}[^\n{ ]* ?)(\{$.*?^ {4}\})", lambda row: row[1] + json.dumps(json.loads(row[2])), indented)
        + "\n"
    )


def _bulletins(folder: Path) -> list[csaf.Bulletin]:
    """The last revision of each."""
    if not folder.is_dir():
        raise Invalid(f"{folder} is not a folder. Set gpu_firmware_csaf_dir to a copy of NVIDIA/product-security.")
    paths = sorted(path for path in folder.rglob("*.json") if not path.name.startswith(("CVE-", ".")))
    found = sorted(filter(None, map(csaf.read, paths)), key=lambda bulletin: bulletin.revised)
    if not found:
        raise Invalid(
            f"{folder} holds no CSAF bulletin. Set gpu_firmware_csaf_dir to a copy of NVIDIA/product-security."
        )
    return list({bulletin.id: bulletin for bulletin in found}.values())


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
        elif not rows and csaf.TITLES[product].search(bulletin.title) and bulletin.revised > part["as_of"]:
            is_understood = False
            warnings.append(
                f"Bulletin {bulletin.id} is about the {label}, but no Linux version was found in it, so the table keeps "
                "its date. Read the bulletin, add any rows by hand, and then set as_of."
            )
    part["advisories"].sort(key=lambda row: (row["published"], row["id"]))
    # The copy is as fresh as its newest bulletin on anything, whatever today's date is.
    if last and last["id"] not in {bulletin.id for bulletin in bulletins}:
        warnings.append(f"The folder lacks bulletin {last['id']}, so it is old or partial. The {label} keeps its date.")
    elif is_understood:
        part["as_of"] = max(part["as_of"], min(today, max(bulletin.revised for bulletin in bulletins)))
    return warnings


def refresh(target: Path, folder: Path, today: str) -> Refreshed:
    """The new content of `target`. It starts from the shipped table where it has nothing of its own."""
    own = table.load(target)["products"] if target.exists() else {}
    products = copy.deepcopy({**table.load(table.SHIPPED)["products"], **own})
    bulletins = _bulletins(folder)
    # First, since the bulletins move as_of on.
    for name, shipped in copy.deepcopy(table.load(table.SHIPPED)["products"]).items():
        _catch_up(products[name], shipped)
    warnings = [each for product in csaf.TITLES for each in _merge(products[product], product, bulletins, today)]
    text = render({"schema_version": table.SCHEMA_VERSION, "products": products})
    return Refreshed(text, {name: part["as_of"] for name, part in products.items()}, warnings)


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
