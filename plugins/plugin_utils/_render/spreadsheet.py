"""findings.csv and access.csv, which are safe to open in a spreadsheet."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator

from .._judge.findings import Finding
from .groups import Report, printable

# Excel reads UTF-8 only after this mark.
BYTE_ORDER_MARK = "\ufeff"
# Where a cell starts like a formula. In many countries Excel starts a new cell at each semicolon, whatever the quotes.
FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
HOST_COLUMNS = ("host", "collected_at", "stale")
FINDING_COLUMNS = (
    *("check", "title", "status", "severity", "advice", "observed", "expected", "remedy"),
    *("threat", "likelihood", "impact", "points", "controls"),
    *("waiver_reason", "waiver_approver", "waiver_expires", "waiver_expired", "waiver_evaluated", "waiver_enforced_by"),
)
GRANT_COLUMNS = ("kind", "owner", "expires", "groups", "sudo", "keys", "principals", "sources")


@functools.lru_cache(maxsize=4096)
def _as_text(text: str) -> str:
    return FORMULA.sub("'", printable(text)).replace('"', '""')


def _cell(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return _as_text(", ".join(value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else _as_text(str(value))


def cells(values: Iterable[object]) -> str:
    """A part of a row. Rows have most of their parts in common, so each is made once."""
    return ",".join([f'"{_cell(value)}"' for value in values])


def _hosts(report: Report) -> dict[str, str]:
    return {host["name"]: cells([host["name"], host["collected_at"], host["stale"]]) for host in report["hosts"]}


def _of_finding(finding: Finding) -> str:
    waiver = {f"waiver_{name}": value for name, value in (finding["waiver"] or {}).items()}
    return cells(map({**finding, **(finding["risk"] or {}), **waiver}.get, FINDING_COLUMNS))


def findings(report: Report) -> Iterator[str]:
    yield f"{BYTE_ORDER_MARK}{cells([*HOST_COLUMNS, *FINDING_COLUMNS])}\r\n"
    rests = {finding: _of_finding(finding) for finding in report["findings"].hosts}
    for host, start in _hosts(report).items():
        yield "".join([f"{start},{rests[finding]}\r\n" for finding in report["findings"].by_host[host]])


def access(report: Report) -> Iterator[str]:
    """A row for each account on each host, and one for each host whose accounts are not known."""
    yield f"{BYTE_ORDER_MARK}{cells(['account', *HOST_COLUMNS, *GRANT_COLUMNS])}\r\n"
    hosts, unread = _hosts(report), [host["name"] for host in report["hosts"] if not host["access_known"]]
    known = (
        {**grant, "sudo": "unknown" if grant["sudo"] is None else grant["sudo"] or "none"} for grant in report["access"]
    )
    for grant in ({"kind": "unknown", "hosts": unread}, *known):
        account, rest = cells([grant.get("account")]), cells(map(grant.get, GRANT_COLUMNS))
        yield "".join([f"{account},{hosts[host]},{rest}\r\n" for host in grant["hosts"]])
