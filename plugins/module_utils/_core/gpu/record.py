"""The shape of one GPU's facts, and how readings from several sources become one."""

from __future__ import annotations

import re
from typing import Any, TypedDict, cast

# What one source says of one GPU. None means "this GPU has none"; a key left out means "not told".
Reading = dict[str, Any]


class Firmware(TypedDict, total=False):
    """An AMD GPU has a key like `mec` for each block in use."""

    vbios: str | None
    gsp: str | None
    inforom: str | None
    inforom_oem: str | None
    inforom_ecc: str | None
    inforom_power: str | None
    inforom_valid: bool | None
    mec: str | None


class Gpu(TypedDict):
    """The module gpu_facts describes each field."""

    vendor: str
    pci_address: str | None
    pci_id: str | None
    name: str | None
    uuid: str | None
    serial: str | None
    architecture: str | None
    driver: str | None
    driver_version: str | None
    rocm_version: str | None
    device_minor: int | None
    ecc: str | None
    ecc_pending: str | None
    mig: str | None
    mig_pending: str | None
    compute_partition: str | None
    memory_partition: str | None
    compute_mode: str | None
    virtualization: str | None
    confidential_mode: str | None
    process_isolation: list[int] | None
    confidential_capable: bool | None
    confidential_ready: bool | None
    confidential_multi_gpu: str | None
    confidential_cpu: str | None
    firmware: Firmware
    missing: dict[str, str]


class Gpus(TypedDict):
    gpus: list[Gpu]
    # Why there may be more GPUs than these.
    gaps: list[str]


class WithGpus(TypedDict):
    """The base of each area's evidence whose checks read the GPUs."""

    gpus: Gpus


# What a healthy GPU's sources all speak of, so that silence needs a reason.
EXPECTED = {
    "nvidia": (
        *("name", "uuid", "serial", "driver_version", "ecc", "mig", "compute_mode", "virtualization"),
        *("confidential_mode", "firmware.vbios", "firmware.gsp", "firmware.inforom", "firmware.inforom_valid"),
    ),
    "amd": ("name", "uuid", "ecc", "process_isolation", "firmware.vbios", "firmware.mec"),
}
ADDRESS = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")


def pci_address(text: object) -> str | None:
    match = ADDRESS.fullmatch(str(text).strip().lower())
    return f"{int(match[1], 16):04x}:{match[2]}" if match else None


def merge(vendor: str, readings: list[Reading], reason: str) -> Gpu:
    """One GPU's facts. The first reading with a value wins; `missing` says why a field was not told."""
    told: Reading = {}
    reasons: dict[str, str] = {}
    for reading in readings:
        reasons = {**reading.get("missing", {}), **reasons}
        for field, value in reading.items():
            if told.get(field) is None:
                told[field] = value
    firmware = {field.partition(".")[2]: value for field, value in told.items() if field.startswith("firmware.")}
    untold = [
        field for field in EXPECTED[vendor] if told.get(field) is None and (field not in told or field in reasons)
    ]
    merged = {
        **{field: told.get(field) for field in Gpu.__annotations__},
        "vendor": vendor,
        "firmware": {**{field: None for field in Firmware.__annotations__ if field != "mec"}, **firmware},
        "missing": {field: reasons.get(field, reason) for field in untold},
    }
    # It has each key of the type, since they were taken from it.
    return cast(Gpu, merged)
