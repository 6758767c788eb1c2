"""findings.json."""

from __future__ import annotations

import json
from collections.abc import Iterator

from .._judge.findings import Findings
from .groups import Report


def _lines(findings: Findings) -> Iterator[str]:
    """Those of one host at a time."""
    rests = {finding: json.dumps(finding)[1:] for finding in findings.hosts}
    for host, own in findings.by_host.items():
        start = f'{{"host": {json.dumps(host)}, '
        if own:
            yield start + f",\n {start}".join(map(rests.__getitem__, own))


def stream(report: Report) -> Iterator[str]:
    """One line for each host and finding, so that grep and diff work on it."""
    for number, (name, value) in enumerate(report.items()):
        yield f"{',' if number else '{'}\n{json.dumps(name)}: "
        if isinstance(value, (list, Findings)) and value:
            items = map(json.dumps, value) if isinstance(value, list) else _lines(value)
            yield "["
            yield from (f"{',' * bool(index)}\n {item}" for index, item in enumerate(items))
            yield "\n]"
        else:
            yield json.dumps(value)
    yield "\n}\n"
