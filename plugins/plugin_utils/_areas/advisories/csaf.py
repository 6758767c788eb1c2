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
    "nvidia_vgpu_manager": re.compile(r"(?i)vgpu"),
    "nvidia_toolkit": re.compile(r"(?i)container toolkit"),
}
DRIVERS_BY_RANK = ("guest driver", "geforce|rtx|quadro", "tesla|data ?center")
FIXED_VERSION = re.compile(r"v?([0-9]{1,9}(?:\.[0-9]{1,9}){1,2})(?:\s*\(.*)?")


class Entry(NamedTuple):
    product: str
    # Of two fixes for one branch, the higher rank's counts.
    rank: int
    # The branch that the bulletin files it under, if any.
    branch: str
    # A version where it is fixed, and prose where it is affected.
    text: str


class Bulletin(NamedTuple):
    id: str
    title: str
    revised: str
    rows: dict[str, list[dict[str, Any]]]


def _entries(branches: list[Any], title: str, platform: str = "") -> Iterator[tuple[str, Entry]]:
    """By product id. Cloud gaming has version lines of its own, which are left out."""
    for branch in branches:
        name = branch["name"]
        yield from _entries(
            branch.get("branches", []), title, name if branch["category"] == "architecture" else platform
        )
        if not branch["category"].startswith("product_version") or re.search(r"(?i)gaming", platform + name):
            continue
        product_id, text = branch["product"]["product_id"], branch["product"]["name"].strip()
        is_linux, filed = re.match(r"(?i)linux|all\b", platform), "".join(re.findall(r"\(R([0-9]{3})\b", platform))
        ranks = [rank for rank, names in enumerate(DRIVERS_BY_RANK) if re.search(names, name, re.IGNORECASE)]
        if is_linux and TITLES["nvidia_toolkit"].search(name):
            yield product_id, Entry("nvidia_toolkit", 0, "", text)
        elif re.search(r"(?i)virtual gpu manager", name) and re.search(r"(?i)kvm|ubuntu", platform):
            yield product_id, Entry("nvidia_vgpu_manager", 0, filed, text)
        elif is_linux and ranks and TITLES["nvidia_driver"].search(title):
            yield product_id, Entry("nvidia_driver", max(ranks), filed, text)


def _fixes(entries: list[Entry], filed: set[str]) -> tuple[str, ...]:
    """One for each branch. `filed` has the branches that the bulletin's headings name."""
    ranked = []
    for entry in entries:
        version = FIXED_VERSION.fullmatch(entry.text)
        if not version:
            raise ValueError(f"the fixed version {entry.text[:80]!r} is of no known form")
        branch = branch_of(entry.product, version[1])
        # The bulletins have slips, such as 575.274.02 under R535.
        if not entry.branch or branch in filed:
            ranked.append((entry.rank, order(version[1]), branch, version[1]))
    return tuple(sorted({branch: fix for *_rank, branch, fix in sorted(ranked)}.values(), key=order))


def _rows(document: Mapping[str, Any], product: str, about: dict[str, str]) -> list[dict[str, Any]]:
    """One row for each set of CVEs that share their fixes."""
    tree = _entries(document.get("product_tree", {}).get("branches", []), document["document"]["title"])
    entries = {product_id: entry for product_id, entry in tree if entry.product == product}
    filed = {entry.branch for entry in entries.values()}
    alike: dict[tuple[tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for flaw in document.get("vulnerabilities", ()) if entries else ():
        fixed, affected, spared = (
            [entries[each] for each in flaw.get("product_status", {}).get(status, ()) if each in entries]
            for status in ("fixed", "known_affected", "known_not_affected")
        )
        # The bulletins' rows are patchy, so silence clears no branch.
        cleared = {each.branch for each in spared} - {"", *(each.branch for each in (*fixed, *affected))}
        if fixed or affected:
            alike.setdefault((_fixes(fixed, filed), tuple(sorted(cleared))), []).append(flaw["cve"].strip())
    return [
        {**about, "cves": sorted(cves), "fixed": list(fixes), **({"unaffected": list(cleared)} if cleared else {})}
        for (fixes, cleared), cves in alike.items()
    ]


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
