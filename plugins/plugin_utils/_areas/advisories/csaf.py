"""Rows of the table, from NVIDIA's bulletins in CSAF 2.0."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from . import osv
from .exposure import branch_of, order
from .table import ADAPTERS, is_date

TITLES = {
    "nvidia_driver": re.compile(r"(?i)\b(display|gpu) driver"),
    "nvidia_vgpu_manager": re.compile(r"(?i)vgpu"),
    "nvidia_toolkit": re.compile(r"(?i)container toolkit"),
    "nvidia_cuda": re.compile(r"(?i)cuda toolkit"),
    "nvidia_dcgm": re.compile(r"(?i)dcgm(?!.exporter)"),
    "nvidia_dcgm_exporter": re.compile(r"(?i)dcgm.exporter"),
    "nvidia_adapter": re.compile(r"(?i)connectx|bluefield"),
    "nvidia_ofed": re.compile(r"(?i)ofed"),
    "nvidia_doca": re.compile(r"(?i)doca.host"),
}
# The products that a bulletin's tables know by their own names.
NAMES = {
    "nvidia_cuda": r"cuda toolkit",
    "nvidia_dcgm": r"dcgm",
    "nvidia_dcgm_exporter": r"dcgm.exporter",
    "nvidia_adapter": r"(connectx|bluefield)(?!.*(bmc|virtio|snap)).*",
    "nvidia_ofed": r"(mellanox |mlnx.)ofed",
    "nvidia_doca": r"doca.host",
}
# What is not judged, and comes under the same titles.
OTHER_NAMES = re.compile(r"(?i)virtio|bmc|snap|nvjpeg|nvtiff")
DRIVERS_BY_RANK = ("guest driver", "geforce|rtx|quadro", "tesla|data ?center")
FIXED_VERSION = re.compile(r"v?([0-9]{1,9}(?:\.[0-9]{1,9}){1,2})(?:\s*\(.*| (?:and|or) .*)?")
FIXED_VERSIONS = {
    "nvidia_cuda": re.compile(r"(?:CUDA Toolkit )?v?([0-9]+\.[0-9]+(?:\.[0-9])?)(?: ?(?:U|Update )([0-9]))?"),
    # The train and the build, less the chip.
    "nvidia_adapter": re.compile(r"(?:(?:xx|[0-9]{2})\.)?([0-9]{2}\.[0-9]{4})(?![0-9.]).*"),
    "nvidia_ofed": re.compile(r"([0-9]+\.[0-9]+)-([0-9]+(?:\.[0-9]+){0,3})"),
    "nvidia_doca": re.compile(r"([0-9]+\.[0-9]+\.[0-9]+)(?:-([0-9]+(?:\.[0-9]+){0,2}))?"),
}
NO_PUBLIC_FIX = "Contact your"
# With the bulletins' slips: onnectX-5, ConnectX6-DX, BludField-3.
ADAPTER = re.compile(r"(?i)(onnectX|Blu.Field)[- ]?([0-9])(?:[- ]?(DX|DE|LX)\b)?")


class Entry(NamedTuple):
    product: str
    # Of two fixes for one branch, the higher rank's counts.
    rank: int
    # The branch that the bulletin files it under, if any.
    branch: str
    # A version where it is fixed, and prose where it is affected.
    text: str
    # The adapters that it is for.
    models: tuple[str, ...] = ("",)


class Bulletin(NamedTuple):
    id: str
    title: str
    revised: str
    rows: dict[str, list[dict[str, Any]]]
    # By product, what could not be understood of it.
    doubts: dict[str, str]


def _adapters(text: str) -> tuple[str, ...]:
    kinds = {"": "", "DX": " Dx", "DE": " Dx", "LX": " Lx"}
    found = ADAPTER.findall(text)
    return tuple(
        f"{'ConnectX' if family[0] in 'oO' else 'BlueField'}-{number}{kinds[kind.upper()]}"
        for family, number, kind in found
    )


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
        elif product := next(
            (each for each in NAMES if re.fullmatch(f"(?i)(nvidia )?{NAMES[each]}", name.strip())), None
        ):
            if product == "nvidia_adapter":
                yield product_id, Entry(product, 0, "", text, _adapters(platform) or _adapters(name))
            elif platform.strip().lower() != "windows":
                yield product_id, Entry(product, 0, "", text)
        else:
            yield product_id, Entry("" if OTHER_NAMES.search(name) else "unknown", 0, "", text)


def _version(entry: Entry, affected: list[Entry]) -> str:
    match = FIXED_VERSIONS.get(entry.product, FIXED_VERSION).fullmatch(entry.text)
    if not match:
        raise ValueError(f"the fixed version {entry.text[:80]!r} is of no known form")
    numbers = [part for part in match.groups() if part]
    if entry.product == "nvidia_cuda" and numbers[1:]:
        # Update 1 is usually X.Y.1, but of a release that began at X.Y.1 it is X.Y.2.
        last = [
            int(found[1])
            for each in affected
            if (found := re.search(rf"\bto {re.escape(numbers[0])}\.([0-9])$", each.text))
        ]
        numbers[1] = str(max([int(numbers[1]), *(each + 1 for each in last)]))
    return ".".join(numbers)


def _fixes(entries: list[Entry], affected: list[Entry], filed: set[str]) -> tuple[str, ...]:
    """One for each branch. `filed` has the branches that the bulletin's headings name."""
    ranked = []
    for entry in (each for each in entries if not each.text.startswith(NO_PUBLIC_FIX)):
        version = _version(entry, affected)
        branch = branch_of(entry.product, version)
        # The bulletins have slips, such as 575.274.02 under R535.
        if not entry.branch or branch in filed:
            ranked.append((entry.rank, order(version), branch, version))
    return tuple(sorted({branch: fix for *_rank, branch, fix in sorted(ranked)}.values(), key=order))


def _rows_of_one_model(flaws: list[Any], entries: Mapping[str, Entry]) -> Iterator[dict[str, Any]]:
    """One for each set of CVEs that share their fixes."""
    filed = {entry.branch for entry in entries.values()}
    alike: dict[tuple[tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for flaw in flaws:
        fixed, affected, spared = (
            [entries[each] for each in flaw.get("product_status", {}).get(status, ()) if each in entries]
            for status in ("fixed", "known_affected", "known_not_affected")
        )
        # The bulletins' rows are patchy, so silence clears no branch.
        cleared = {each.branch for each in spared} - {"", *(each.branch for each in (*fixed, *affected))}
        if fixed or affected:
            key = (_fixes(fixed, affected, filed), tuple(sorted(cleared)))
            alike.setdefault(key, []).append(osv.word(flaw["cve"].strip()))
    for (fixes, cleared_ones), cves in alike.items():
        yield {
            "cves": sorted(cves),
            "fixed": list(fixes),
            **({"unaffected": list(cleared_ones)} if cleared_ones else {}),
        }


def _rows(flaws: list[Any], entries: Mapping[str, Entry]) -> list[dict[str, Any]]:
    if not all(entry.models for entry in entries.values()):
        raise ValueError("it does not say which adapters a version is for")
    rows: list[dict[str, Any]] = []
    models: list[list[str]] = []
    # A model that is newer than the collection is in no row, so it is `unknown` on a host.
    for model in ("", *ADAPTERS.values()):
        for row in _rows_of_one_model(flaws, {key: each for key, each in entries.items() if model in each.models}):
            if row not in rows:
                rows.append(row)
                models.append([])
            models[rows.index(row)] += [model] * bool(model)
    return [{**row, **({"adapters": names} if names else {})} for row, names in zip(rows, models)]


def is_bulletin(document: Any) -> bool:
    return isinstance(document, dict) and "document" in document


def read(document: Mapping[str, Any], file_name: str) -> Bulletin:
    title, tracking = document["document"]["title"], document["document"]["tracking"]
    publisher = document["document"].get("publisher", {}).get("name", "NVIDIA")
    if "nvidia" not in publisher.lower():
        raise ValueError(
            f"it is from {publisher[:60]}, and CSAF is read only from NVIDIA: use that publisher's OSV feed"
        )
    dates = {"published": tracking["initial_release_date"][:10], "revised": tracking["current_release_date"][:10]}
    if not all(map(is_date, dates.values())):
        raise ValueError("its release dates are not dates")
    about = {"id": osv.word(str(tracking["id"])), **dates, "source": f"NVIDIA's CSAF file {file_name}"}
    tree = list(_entries(document.get("product_tree", {}).get("branches", []), title))
    is_of_others = tree and not any(entry.product for _id, entry in tree)
    bulletin = Bulletin(about["id"], title, dates["revised"], {product: [] for product in TITLES}, {})
    for product, titled in TITLES.items():
        entries = {product_id: entry for product_id, entry in tree if entry.product == product}
        try:
            bulletin.rows[product] = [{**about, **row} for row in _rows(document.get("vulnerabilities", []), entries)]
        except ValueError as error:
            bulletin.doubts[product] = str(error)
        else:
            if titled.search(title) and not bulletin.rows[product] and not is_of_others:
                bulletin.doubts[product] = "no Linux version was found in it"
    return bulletin
