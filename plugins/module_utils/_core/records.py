"""The one reader of the JSON records that the collection keeps on a host."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from .host import Host, Unreadable


def read(host: Host, path: str, fields: Iterable[str], if_damaged: str, version: int = 1) -> dict[str, Any] | None:
    """The record, or None if there is none. It has each of `fields`. `if_damaged` tells the operator what to do."""
    text = host.read(path)
    return None if text is None else parse(text, path, fields, if_damaged, version)


def parse(text: str | bytes, path: str, fields: Iterable[str], if_damaged: str, version: int = 1) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(text)
        if record["schema_version"] != version:
            raise Unreadable(
                f"{path} was written by another release of the collection: its schema_version is not {version}. "
                "Use that release, or a later one"
            )
        if any(field not in record for field in fields):
            raise KeyError
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise Unreadable(f"{path} is damaged. {if_damaged}") from error
    return record
