"""What the last check found. It is apart from the check, which an audit need not load."""

from __future__ import annotations

from typing import Any

from .. import records
from ..host import Host
from . import paths


def last_result(host: Host) -> dict[str, Any] | None:
    return records.read(host, paths.RESULT, (), "Run `gpusec-integrity check`")
