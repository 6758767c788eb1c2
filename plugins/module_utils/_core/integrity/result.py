"""What the last check found. It is apart from the check, which an audit need not load."""

from __future__ import annotations

import contextlib
from typing import Any

from .. import records
from ..host import Host, Unreadable
from . import paths


def last_result(host: Host) -> dict[str, Any] | None:
    return records.read(host, paths.RESULT, (), "Run `gpusec-integrity check`")


def sound_result(host: Host) -> dict[str, Any]:
    """A damaged one counts as none: the next check writes it again."""
    with contextlib.suppress(Unreadable):
        return last_result(host) or {}
    return {}
