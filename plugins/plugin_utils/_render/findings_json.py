"""findings.json."""

from __future__ import annotations

import json
from collections.abc import Iterator

from .groups import Report


def stream(report: Report) -> Iterator[str]:
    """One line for each host and finding, so that grep and diff work on it."""
    for number, (name, value) in enumerate(report.items()):
        yield f"{',' if number else '{'}\n{json.dumps(name)}: "
        if isinstance(value, list) and value:
            yield from (f"{',' if index else '['}\n {json.dumps(item)}" for index, item in enumerate(value))
            yield "\n]"
        else:
            yield json.dumps(value)
    yield "\n}\n"
