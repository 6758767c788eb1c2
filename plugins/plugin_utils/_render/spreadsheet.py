"""findings.csv and access.csv, which are safe to open in a spreadsheet."""

from __future__ import annotations

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .groups import Report, printable

# Excel reads UTF-8 only after this mark.
BYTE_ORDER_MARK = "\ufeff"
# Where a cell starts like a formula. In many countries Excel starts a new cell at each semicolon, whatever the quotes.
FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
FINDING_COLUMNS = (
    *(
        "host",
        "collected_at",
        "stale",
        "check",
        "title",
        "status",
        "severity",
        "advice",
        "observed",
        "expected",
        "remedy",
    ),
    *("threat", "likelihood", "impact", "points", "controls"),
    *("waiver_reason", "waiver_approver", "waiver_expires", "waiver_expired", "waiver_evaluated", "waiver_enforced_by"),
)
ACCESS_COLUMNS = (
    *("account", "host", "collected_at", "stale", "kind", "owner", "expires"),
    *("groups", "sudo", "keys", "principals", "sources"),
)


@functools.lru_cache(maxsize=4096)
def _as_text(text: str) -> str:
    return FORMULA.sub("'", printable(text))


def _cell(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return _as_text(", ".join(value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else _as_text(str(value))


def _table(columns: tuple[str, ...], rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    yield BYTE_ORDER_MARK
    line = io.StringIO()
    writer = csv.writer(line, quoting=csv.QUOTE_ALL)
    for row in itertools.chain([{name: name for name in columns}], rows):
        writer.writerow([_cell(row.get(name)) for name in columns])
        yield line.getvalue()
        line.seek(0)
        line.truncate()


def _ages(report: Report) -> dict[str, dict[str, Any]]:
    return {
        host["name"]: {"host": host["name"], "collected_at": host["collected_at"], "stale": host["stale"]}
        for host in report["hosts"]
    }


def findings(report: Report) -> Iterator[str]:
    ages = _ages(report)
    rows = (
        {
            **finding,
            **ages[finding["host"]],
            **(finding["risk"] or {}),
            **{f"waiver_{name}": value for name, value in (finding["waiver"] or {}).items()},
        }
        for finding in report["findings"]
    )
    return _table(FINDING_COLUMNS, rows)


def access(report: Report) -> Iterator[str]:
    """A row for each account on each host, and one for each host whose accounts are not known."""
    ages = _ages(report)
    known = (
        {**grant, **ages[host], "sudo": "not asked" if grant["sudo"] is None else grant["sudo"] or "none"}
        for grant in report["access"]
        for host in grant["hosts"]
    )
    unknown = ({**ages[host["name"]], "kind": "unknown"} for host in report["hosts"] if not host["access_known"])
    return _table(ACCESS_COLUMNS, itertools.chain(unknown, known))
