"""The host's record of a hand-over that has begun to clean, and has not yet been found ready."""

from __future__ import annotations

import json
from typing import Any

from ..._core import records
from ..._core.deferred import STATE_FOLDER
from ..._core.host import Host

PATH = f"{STATE_FOLDER}/handover.json"
# `stopped` has the services that a run which was killed would leave stopped.
NEW: dict[str, Any] = {"schema_version": 1, "cause": None, "stopped": []}


def read(host: Host) -> dict[str, Any] | None:
    record = records.read(host, PATH, NEW, "Delete it, and run handover again")
    return record and {name: record[name] for name in NEW}


def changed(host: Host, **changes: Any) -> str:
    """The file's text with these changes."""
    return json.dumps({**(read(host) or NEW), **changes}, sort_keys=True) + "\n"
