"""Ports as people write them: 22, "8000-8100", "80, 443", or a list of those."""

from __future__ import annotations

import re

LAST_PORT = 65535


def port_ranges(written: object) -> list[tuple[int, int]]:
    """In order, with overlaps joined. Raises ValueError with the item that is not a port."""
    # A survey or an INI inventory sends a list as text.
    if isinstance(written, str) and written.startswith("[") and written.endswith("]"):
        written = re.sub("[\"']", "", written[1:-1])
    items = written if isinstance(written, (list, tuple)) else [] if written is None else [written]
    ranges = []
    for word in (word.strip() for item in items for word in re.split(r"[,\n]", str(item)) if word.strip()):
        match = re.fullmatch(r"([0-9]{1,5})(?: *- *([0-9]{1,5}))?", word)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= LAST_PORT:
            raise ValueError(word[:40])
        ranges.append((int(match[1]), int(match[2] or match[1])))
    joined: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if joined and first <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(last, joined[-1][1]))
        else:
            joined.append((first, last))
    return joined


def spelt(written: object) -> list[str]:
    return [str(first) if first == last else f"{first}-{last}" for first, last in port_ranges(written)]


def includes(written: object, port: int) -> bool:
    """No ports at all stands for every port."""
    return any(first <= port <= last for first, last in port_ranges(written) or [(1, LAST_PORT)])
