"""The host's record of each firmware update: how far it got, and in which boot."""

from __future__ import annotations

import json
import re
from typing import Any

from ..deferred import STATE_FOLDER
from ..host import Host, Unreadable

PATH = f"{STATE_FOLDER}/firmware.json"
SCHEMA_VERSION = 1
# `sha256`, `state` and `detail`. A flashing update may have a `task`. A staged one has the `boot` that it was staged in,
# whether the `version_matched` in that boot already, and the BMC's `reset_cause` for that boot.
Entry = dict[str, Any]
# Any other wording, such as "cold reboot", may mean a power cycle.
WARM = re.compile(r"(?i)(a |system |host |warm )*(reboot|restart)|`fwupdmgr activate`")


def needs_proof_of_power_cycle(entry: Entry) -> bool:
    """Some devices report the new version at once, and run the old one until their power is cycled."""
    demands = entry["detail"].split("; ")
    is_reboot_enough = all(any(map(WARM.fullmatch, demand.split(" or "))) for demand in demands)
    return bool(entry.get("version_matched", True)) and not is_reboot_enough


def read(host: Host) -> dict[str, Entry]:
    """By the update's name."""
    text = host.read(PATH)
    if text is None:
        return {}
    try:
        record = json.loads(text)
        if record["schema_version"] != SCHEMA_VERSION:
            raise Unreadable(f"{PATH} was written by another release of the collection")
        return {name: dict(entry) for name, entry in record["updates"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Unreadable(f"{PATH} is damaged. Once no update is running, delete it") from None


def in_state(host: Host, *states: str) -> list[str]:
    """The updates' names. One that is `flashing` may be being written right now."""
    return [name for name, entry in read(host).items() if entry["state"] in states]


def with_entry(host: Host, name: str, entry: Entry) -> str:
    record = {"schema_version": SCHEMA_VERSION, "updates": {**read(host), name: entry}}
    return json.dumps(record, indent=1, sort_keys=True) + "\n"
