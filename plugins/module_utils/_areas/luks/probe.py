"""Evidence on encryption at rest. No sealed secret is kept, and only those of the root disk are tried."""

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
from . import boot, exposure, root_boot, root_disks, root_image
from .evidence import Cipher, Keys, RootBoot, RootKeys, RootWays, Slot, StagedFirmware, State, Storage, Volumes
from .header import RECOVERY, Header, deferral_path, label_of
from .keyring import Keyring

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


def _root_disks(host: Host) -> list[root_disks.Disk]:
    if host.is_container():
        raise Unreadable(IN_A_CONTAINER)
    return root_disks.find(host)


def root_keys(host: Host, _arguments: dict[str, Any]) -> RootKeys:
    headers = {each.name: attempt(_header, host, each._asdict()) for each in _root_disks(host)}
    return {"places": backing.Storage(host).of_file("/"), "headers": headers}


def _root_ways(host: Host, disk: root_disks.Disk) -> RootWays:
    device = exposure.Device(host, disk.name, disk.device)
    bindings = device.header.bindings if disk.version == 2 else []
    lasting = [each for each in bindings if each.method != RECOVERY and not each.allowed_in]
    keyring, proved = (
        Keyring(device.header, disk.name),
        root_boot.proved_ways(host, disk, root_image.installed_ip(host)),
    )
    # A TPM that was cleared, or a Tang server that has gone, shows in no other way before the boot.
    working = [each for each in lasting if keyring.secret_of(each)]
    return {
        "methods": sorted({each.method for each in lasting}),
        "proved": sorted({each.method for each in working if (each.method, each.settings) in proved}),
        "failures": {
            each.method: str(keyring.failures[each.id])
            for each in lasting
            if each.method not in [other.method for other in working]
        },
        "has_other_ways": bool(device.ways or root_disks.own_way(host, disk.name)),
    }


def root_at_boot(host: Host, _arguments: dict[str, Any]) -> RootBoot:
    disks = _root_disks(host)
    ways = {each.name: _root_ways(host, each) for each in disks}
    methods = {method for each in ways.values() for method in each["methods"]}
    return {
        "disks": ways,
        "obstacles": list(root_disks.obstacles(host, disks)) if methods else [],
        "prompts": list(root_disks.other_prompts(host, disks)) if disks else [],
        "image_faults": attempt(root_image.faults, host, disks, methods) if methods else [],
    }


PROBES: Probes = {
    "storage": storage,
    "volumes": volumes,
    "staged_firmware": staged_firmware,
    "root_keys": root_keys,
    "root_boot": root_at_boot,
}
