"""Evidence on encryption at rest. Nothing is unlocked, and no sealed secret is kept."""

from __future__ import annotations

import os
import re
from typing import Any

from ..._core import backing, blocks, records
from ..._core.host import Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.state import firmware
from ..._core.text import pairs
from ..._core.volumes import opening
from . import boot, exposure
from .evidence import Cipher, Keys, Slot, StagedFirmware, State, Storage, Volumes
from .header import Header, deferral_path, label_of

IN_A_CONTAINER = "this host is a container: its disks belong to the machine that runs it"


def _cipher(host: Host, device: str) -> Cipher:
    status = pairs(host.output(["cryptsetup", "status", blocks.shown(host, device)]))
    bits = re.match(r"[0-9]+", status.get("keysize", ""))
    if not bits or "cipher" not in status:
        raise Unreadable(f"cryptsetup does not give the cipher of {blocks.shown(host, device)}")
    return {"type": status.get("type"), "cipher": status["cipher"], "key_bits": int(bits[0])}


def _docker(storage: backing.Storage) -> dict[str, backing.Places] | None:
    folders = [*(backing.docker_folders(storage.host) or ()), *backing.containerd_folders(storage.host)]
    return {each: attempt(storage.of_tree, each) for each in folders} or None


def _swap(storage: backing.Storage) -> dict[str, backing.Places]:
    return {path: attempt(storage.of_file, path) for path, _kind in blocks.swaps(storage.host)}


def storage(host: Host, arguments: dict[str, Any]) -> Storage:
    if host.is_container():
        raise Unreadable(IN_A_CONTAINER)
    found = backing.Storage(host)
    devices = [
        each for each in host.required_names(blocks.SYSFS) if each.startswith("dm-") and blocks.encrypts(host, each)
    ]
    return {
        "paths": {path: attempt(found.of_tree, path) for path in arguments["paths"]},
        "docker": attempt(_docker, found),
        "root": attempt(found.of_file, "/"),
        "swap": attempt(_swap, found),
        "ciphers": {blocks.shown(host, each): attempt(_cipher, host, each) for each in devices},
    }


def _header(host: Host, volume: dict[str, Any]) -> Keys | None:
    spec = opening.read_spec(host, volume["name"])
    device = host.path(spec["device"] if spec and host.exists(spec["device"]) else volume["device"])
    try:
        label = label_of(device) if os.path.exists(device) else None
    except OSError as error:
        raise Unreadable(f"cannot read {volume['device']}: {error.strerror}") from error
    if not label:
        return None
    if label.version != 2:
        raise Unreadable(f"{volume['name']} is LUKS1, whose header has no room for dates or methods")
    header = Header(host, device)
    deferral = records.read(host, deferral_path(volume["name"]), ["key_id"], "Delete it")
    record = header.record
    return {
        "bindings": [
            Slot(
                method=each.method,
                settings=each.settings,
                created=each.created,
                allowed_in=each.allowed_in,
                is_escrowed=each.id == header.escrowed_id,
            )
            for each in header.bindings
        ],
        "foreign_slots": header.foreign_slots,
        "key_created": record.get("key_created") if record.get("key_id") == header.key_id else None,
        "is_backed_up": record.get("header") == header.fingerprint,
        "is_rotating": bool(record.get("rotation")),
        "is_deferred": bool(deferral and deferral["key_id"] == header.key_id),
        "is_reencrypting": header.is_reencrypting,
    }


def _volume(host: Host, volume: dict[str, Any]) -> State:
    name = volume["name"]
    device = blocks.mapping(host, name)
    return {
        "is_open": bool(device and blocks.encrypts(host, device)),
        "is_in_service": blocks.is_in_service(host, name, volume["mount"]),
        "has_device": host.exists(volume["device"]),
        "is_set_up": host.exists(opening.spec_path(name)),
        "failure": attempt(boot.last_failure, host, name),
        "header": None if volume["is_random"] else attempt(_header, host, volume),
    }


def volumes(host: Host, arguments: dict[str, Any]) -> Volumes:
    listed = arguments["volumes"]
    if listed and host.is_container():
        raise Unreadable(IN_A_CONTAINER)
    return {"by_name": {each["name"]: attempt(_volume, host, each) for each in listed}}


def staged_firmware(host: Host, _arguments: dict[str, Any]) -> StagedFirmware:
    def is_exposed(name: str, path: str | None) -> bool:
        return exposure.Device(host, name, path).has_measurements_alone

    updates = firmware.in_state(host, "flashing", "staged")
    devices = exposure.devices(host) if updates else {}
    return {"updates": updates, "is_exposed": {name: attempt(is_exposed, name, path) for name, path in devices.items()}}


PROBES: Probes = {"storage": storage, "volumes": volumes, "staged_firmware": staged_firmware}
