"""report.html: one page that needs no other file.

A long list of hosts is written as its first names and the numbers of all, so that the page stays small for a large fleet.
With scripts turned off, only the rest of such a list is missing.
"""

from __future__ import annotations

import base64
import hashlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jinja2

from .._judge import risk
from .._judge.controls import FRAMEWORKS
from .._judge.findings import Findings
from . import groups

FOLDER = Path(__file__).parent
# The layouts of the InfoROM's parts, which follow from its image version.
UNSHOWN_FIRMWARE = ("inforom_oem", "inforom_ecc", "inforom_power")
NAMES_SHOWN = 12


def _heat_map(report: groups.Report) -> tuple[list[str], list[tuple[dict[str, Any], dict[str, tuple[str, int]]]]]:
    """The areas, and for each host, worst first, the worst label in each area with its count."""
    findings: Findings = report["findings"]
    cells = {
        each: (each["check"].partition(".")[0], groups.LABELS.index(groups.label(each))) for each in findings.hosts
    }
    rows = []
    for host in report["hosts"]:
        counts = Counter(map(cells.__getitem__, findings.by_host[host["name"]]))
        best_first = sorted(counts.items(), reverse=True)
        rows.append((host, {area: (groups.LABELS[rank], count) for (area, rank), count in best_first}))
    rows.sort(key=lambda row: (row[0]["answered"], -row[0]["points"], row[0]["name"]))
    return list(dict.fromkeys(area for area, _rank in cells.values())), rows


def _gpu_rows(report: groups.Report) -> list[dict[str, Any]]:
    """One row for each kind of GPU, so that the odd one out stands next to its like."""
    rows: dict[str, dict[str, Any]] = {}
    for host in report["hosts"]:
        for gpu in host["gpus"] or ():
            firmware = {name: version for name, version in gpu["firmware"].items() if name not in UNSHOWN_FIRMWARE}
            kind = {**gpu, **dict.fromkeys(("pci_address", "uuid", "serial")), "firmware": firmware}
            rows.setdefault(repr(kind), {**kind, "hosts": Counter()})["hosts"][host["name"]] += 1
    return sorted(rows.values(), key=lambda row: (row["name"] or "", -sum(row["hosts"].values())))


def _ranges(numbers: Iterable[int]) -> str:
    """As 0-5,9."""
    runs = itertools.groupby(enumerate(sorted(set(numbers))), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _index, number in run] for _offset, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def _band(points: int) -> str:
    return "severe" if points >= 32 else "high" if points >= 12 else "moderate" if points >= 4 else "slight"


def _digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def stream(report: groups.Report) -> Iterator[str]:
    template, style, script = (
        (FOLDER / f"page.{kind}").read_text(encoding="utf-8") for kind in ("html.j2", "css", "js")
    )
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    areas, heat_map = _heat_map(report)
    by_check = groups.by_check(report)
    gone = (name for change in (report["drift"] or {}).get("changes", ()) for name in change["hosts"])
    names = list(dict.fromkeys([*(host["name"] for host in report["hosts"]), *gone]))
    numbers = {name: number for number, name in enumerate(names)}
    return environment.from_string(template).generate(
        names=names,
        numbers=numbers,
        ranges=lambda hosts: _ranges(numbers[host] for host in hosts),
        names_shown=NAMES_SHOWN,
        period=groups.period(report),
        age=groups.age,
        frameworks=FRAMEWORKS,
        risk=risk,
        band=_band,
        matrix={(cell["likelihood"], cell["impact"]): cell["findings"] for cell in report["risk"]["matrix"]},
        report=report,
        groups=by_check,
        first={group.about["check"]: group for group in reversed(by_check)},
        titles={(group.about["check"], group.about["remedy"]): group.about["title"] for group in by_check},
        totals=groups.totals(report),
        notes=groups.notes(report),
        note_titles=groups.NOTE_TITLES,
        hosts_phrase=groups.hosts_phrase,
        areas=areas,
        heat_map=heat_map,
        gpu_rows=_gpu_rows(report),
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'",
    )
