"""The host's record of its containment. It is written before the first change, and removed after the last."""

from __future__ import annotations

import json
from typing import Any

from .. import records
from ..deferred import STATE_FOLDER
from ..host import Host

PATH = f"{STATE_FOLDER}/incident.json"
CONTAINED = "the host is contained for an incident"
# `groups` and `stopped` are the frozen work of the boot `boot`. `rules` is the digest of the tables as they were loaded,
# and `reachable` has the networks and ports that they leave open.
NEW: dict[str, Any] = {
    "schema_version": 1,
    "id": "",
    "since": None,
    "boot": None,
    "groups": [],
    "stopped": [],
    "rules": None,
    "reachable": [],
}


def _stored(host: Host) -> dict[str, Any] | None:
    return records.read(host, PATH, NEW, "Delete it, and contain the host again")


def read(host: Host) -> dict[str, Any] | None:
    stored = _stored(host)
    if stored is None:
        return None
    record = {name: stored[name] for name in NEW}
    boot = host.boot_id()
    return record if record["boot"] == boot else {**record, "boot": boot, "groups": [], "stopped": []}


def has_rebooted(host: Host) -> bool:
    """Since it was last contained."""
    return (_stored(host) or {}).get("boot") != host.boot_id()


def changed(host: Host, **changes: Any) -> str:
    """The file's text with these changes."""
    record = {**(read(host) or {**NEW, "boot": host.boot_id()}), **changes}
    return json.dumps(record, indent=1, sort_keys=True) + "\n"
