"""Reading a record in the OSV format."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

CVE = re.compile(r"CVE-[0-9]{4}-[0-9]{4,9}")
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9.+~^:_-]{0,127}")
TIME = re.compile(r"([0-9-]{10})(T[0-9:]{8})?(?:\.[0-9]+)?([+-][0-9:]{5})?")
# Before any day of judgement. Go's own repository leaves its dates at the year 1.
UNDATED = "1970-01-01"
# Fewer records are an extract, whose silence on a version means nothing.
LEAST_RECORDS = 50
Record = Mapping[str, Any]


class Span(NamedTuple):
    """Affected versions. An empty bound is none."""

    introduced: str = ""
    fixed: str = ""
    last_affected: str = ""


def is_record(document: Any) -> bool:
    return isinstance(document, dict) and "id" in document and ("affected" in document or "modified" in document)


def word(value: object) -> str:
    """An id, a name or a version. It goes into the table and onto a terminal."""
    if not isinstance(value, str) or not NAME.fullmatch(value):
        raise ValueError(f"{str(value)[:60]!r} is not a name or a version")
    return value


def day(record: Record, key: str) -> str:
    """In UTC."""
    match = TIME.match(str(record.get(key, "")))
    try:
        moment = datetime.datetime.fromisoformat(
            f"{match[1]}{match[2] or 'T00:00:00'}{match[3] or '+00:00'}" if match else ""
        )
        return max(str(moment.astimezone(datetime.timezone.utc).date()), UNDATED)
    except (ValueError, OverflowError):
        return UNDATED


def cves(record: Record) -> list[str]:
    """Publishers differ in where they list them. `related` may name other flaws too, so it comes last."""
    if own := CVE.search(record["id"]):
        return [own[0]]
    for names in ([*(record.get("upstream") or ()), *(record.get("aliases") or ())], record.get("related") or ()):
        if found := sorted({match[0] for name in names if (match := CVE.search(name))}):
            return found
    return []


def spans(affected: Record) -> Iterator[Span]:
    ranges = [each for each in affected.get("ranges") or () if each["type"] != "GIT"]
    for events in (each["events"] for each in ranges):
        start: str | None = None
        for kind, version in (pair for event in events for pair in event.items()):
            if kind == "introduced":
                start = start if start is not None else "" if version == "0" else word(version)
            elif kind in ("fixed", "last_affected"):
                yield Span(start or "", **{kind: word(version)})
                start = None
        if start is not None:
            yield Span(start)
    for version in () if ranges else affected.get("versions") or ():
        yield Span(word(version), last_affected=version)
