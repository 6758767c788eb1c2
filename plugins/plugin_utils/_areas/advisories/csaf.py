"""Rows of the table, from NVIDIA's bulletins in CSAF 2.0."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..._core.errors import Invalid
from ..._core.user_files import read_text
from .exposure import branch_of, order
from .table import is_date

TITLES = {
    "nvidia_driver": re.compile(r"(?i)\b(display|gpu) driver"),
    "nvidia_toolkit": re.compile(r"(?i)container toolkit"),
}
DATA_CENTRE = re.compile(r"(?i)tesla|data ?center")
DESKTOP = re.compile(r"(?i)geforce|rtx|quadro")
FIXED_VERSION = re.compile(r"v?([0-9]{1,9}(?:\.[0-9]{1,9}){1,2})(?:\s*\(.*)?")


class Entry(NamedTuple):
    product: str
    is_data_centre: bool
    # A version where it is fixed, and prose where it is affected.
    text: str


class Bulletin(NamedTuple):
    id: str
    title: str
    revised: str
    rows: dict[str, list[dict[str, Any]]]


def _entries(branches: list[Any], title: str, platform: str = "") -> Iterator[tuple[str, Entry]]:
    """By product id. vGPU, cloud gaming and hypervisor rows say Linux too, and have version lines of their own."""
    for branch in branches:
        name = branch["name"]
        yield from _entries(
            branch.get("branches", []), title, name if branch["category"] == "architecture" else platform
        )
        if not branch["category"].startswith("product_version"):
            continue
        is_linux = re.match(r"(?i)linux|all\b", platform) and not re.search(r"(?i)vgpu|gaming", platform + name)
        product_id, text = branch["product"]["product_id"], branch["product"]["name"].strip()
        if is_linux and TITLES["nvidia_toolkit"].search(name):
            yield product_id, Entry("nvidia_toolkit", True, text)
        elif is_linux and TITLES["nvidia_driver"].search(title) and (DATA_CENTRE.search(name) or DESKTOP.search(name)):
            yield product_id, Entry("nvidia_driver", bool(DATA_CENTRE.search(name)), text)


def _fixes(entries: list[Entry]) -> tuple[str, ...]:
    """One for each branch: the data centre driver's, where that differs from the desktop's."""
    ranked = []
    for entry in entries:
        version = FIXED_VERSION.fullmatch(entry.text)
        if not version:
            raise ValueError(f"the fixed version {entry.text[:80]!r} is of no known form")
        ranked.append((entry.is_data_centre, order(version[1]), branch_of(entry.product, version[1]), version[1]))
    return tuple(sorted({branch: fix for *_rank, branch, fix in sorted(ranked)}.values(), key=order))


def _rows(document: Mapping[str, Any], product: str, about: dict[str, str]) -> list[dict[str, Any]]:
    """One row for each set of CVEs that share their fixes."""
    tree = _entries(document.get("product_tree", {}).get("branches", []), document["document"]["title"])
    entries = {product_id: entry for product_id, entry in tree if entry.product == product}
    cves_by_fixes: dict[tuple[str, ...], list[str]] = {}
    for flaw in document.get("vulnerabilities", ()) if entries else ():
        status = flaw.get("product_status", {})
        fixes = _fixes([entries[each] for each in status.get("fixed", ()) if each in entries])
        if fixes or any(each in entries for each in status.get("known_affected", ())):
            cves_by_fixes.setdefault(fixes, []).append(flaw["cve"].strip())
    examined = {branch_of(product, fix) for fixes in cves_by_fixes for fix in fixes}
    rows: list[dict[str, Any]] = []
    for fixes, cves in cves_by_fixes.items():
        cleared = sorted(examined - {branch_of(product, fix) for fix in fixes}, key=order) if fixes else []
        rows.append(
            {**about, "cves": sorted(cves), "fixed": list(fixes), **({"unaffected": cleared} if cleared else {})}
        )
    return rows


def read(path: Path) -> Bulletin | None:
    """None for JSON that is not a bulletin, such as the CVE records beside them."""
    try:
        document = json.loads(read_text(path, "The bulletin"))
        if not isinstance(document, dict) or "document" not in document:
            return None
        tracking = document["document"]["tracking"]
        dates = {"published": tracking["initial_release_date"][:10], "revised": tracking["current_release_date"][:10]}
        if not all(map(is_date, dates.values())):
            raise ValueError("its release dates are not dates")
        about = {"id": str(tracking["id"]), **dates, "source": f"NVIDIA's CSAF file {path.name}"}
        rows = {product: _rows(document, product, about) for product in TITLES}
        return Bulletin(about["id"], document["document"]["title"], dates["revised"], rows)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise Invalid(f"{path} is not a CSAF bulletin that can be read: {cause}. Fetch it again.") from None
