"""The host's record of each firmware update: how far it got, and in which boot."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypedDict

from .. import records
from ..deferred import STATE_FOLDER
from ..host import Host, Unreadable

if TYPE_CHECKING:
    from ..gpu.record import Gpu

PATH = f"{STATE_FOLDER}/firmware.json"
# The GPUs as they were when the updates were last seen to be active.
BOARDS = f"{STATE_FOLDER}/firmware-boards.json"
SCHEMA_VERSION = 1
IF_DAMAGED = "Once the BMC's tasks and fwupd show that no update is running, delete it"
ON_THE_BOARD = ("serial", "uuid", "vbios", "inforom", "pldm")
# Any other wording, such as "cold reboot", may mean a power cycle.
WARM = re.compile(r"(?i)(a |system |host |warm )*(reboot|restart)|`fwupdmgr activate`")


class Entry(TypedDict, total=False):
    sha256: str
    state: str
    detail: str
    # Flashing: the BMC's task, or else its tasks from before the upload and whether that is sent.
    began: float
    before: Entry
    task: dict[str, str]
    tasks_before: list[dict[str, str]]
    is_sent: bool
    # It is somebody else's flash.
    is_foreign: bool
    # Staged: in which boot, whether the version matched in that boot already and on which parts, and the BMC's cause for it.
    boot: str | None
    version_matched: bool
    shown: list[str]
    reset_cause: str
    # Failed: whether something may be staged all the same, and the id of the record that the operator declared over.
    may_be_staged: bool
    was: str


def needs_proof_of_power_cycle(entry: Entry) -> bool:
    """Some devices report the new version at once, and run the old one until their power is cycled."""
    demands = entry["detail"].split("; ")
    is_reboot_enough = all(any(map(WARM.fullmatch, demand.split(" or "))) for demand in demands)
    return bool(entry.get("version_matched", True)) and not is_reboot_enough


def read(host: Host) -> dict[str, Entry]:
    """By the update's name."""
    record = records.read(host, PATH, ["updates"], IF_DAMAGED, SCHEMA_VERSION)
    updates = record["updates"] if record else {}
    if not isinstance(updates, dict) or not all(
        isinstance(entry, dict) and "state" in entry for entry in updates.values()
    ):
        raise Unreadable(f"{PATH} is damaged. {IF_DAMAGED}")
    return updates


def boards(gpus: Iterable[Gpu]) -> dict[str, dict[str, str]]:
    """By each GPU's address, what is known of who it is and of what its own flash holds."""
    found = {}
    for gpu in gpus:
        told = {"serial": gpu["serial"], "uuid": gpu["uuid"], **gpu["firmware"]}
        found[str(gpu["pci_address"])] = {
            name: value for name, value in told.items() if name in ON_THE_BOARD and isinstance(value, str)
        }
    return found


def may_be_staged(entry: Entry) -> bool:
    """A flash that fails, or has yet to end, does not take back what was written before."""
    earlier = entry.get("before") or {}
    return any(each.get("state") == "staged" or each.get("may_be_staged") for each in (entry, earlier))


def in_state(host: Host, *states: str) -> list[str]:
    """The updates' names. One that is `flashing` may be being written now, and one that is `staged` may yet start."""
    return [
        name
        for name, entry in read(host).items()
        if entry["state"] in states or ("staged" in states and may_be_staged(entry))
    ]


def record_id(entry: Entry) -> str:
    """By this the operator vouches for one record, and for no later one."""
    return "id-" + hashlib.sha256(json.dumps(entry, sort_keys=True).encode()).hexdigest()[:12]


def way_out(entry: Entry) -> str:
    is_flashing = entry["state"] == "flashing"
    proof = "the BMC's own pages, or fwupd, show no update running" if is_flashing else "the power has been cycled"
    return f"Once {proof}, run harden with -e gpu_firmware_finished={record_id(entry)}"


def declared_over(entry: Entry) -> Entry:
    detail = "its end was not seen, and the operator declared it over"
    return {
        "sha256": entry["sha256"],
        "state": "failed",
        "detail": detail,
        "may_be_staged": True,
        "was": record_id(entry),
    }


def left_over(entries: Mapping[str, Entry], digests: Mapping[str, str]) -> dict[str, Entry]:
    """What is unfinished, and of a bundle that the policy no longer lists. `digests` has those that it does, by name."""
    return {
        name: entry
        for name, entry in entries.items()
        if digests.get(name) != entry.get("sha256") and (entry["state"] == "flashing" or may_be_staged(entry))
    }


def with_entry(host: Host, name: str, entry: Entry) -> str:
    """An empty entry takes the name out."""
    updates = {each: kept for each, kept in {**read(host), name: entry}.items() if kept}
    return json.dumps({"schema_version": SCHEMA_VERSION, "updates": updates}, indent=1, sort_keys=True) + "\n"
