"""The shape of one GPU's facts, and how readings from several sources become one."""

from __future__ import annotations

import re
from typing import Any

# What one source says of one GPU. None means "this GPU has none"; a key left out means "not told".
Reading = dict[str, Any]

FIELDS = (
    *("pci_address", "pci_id", "name", "uuid", "serial", "architecture", "driver", "driver_version", "rocm_version"),
    *("device_minor", "ecc", "ecc_pending", "mig", "mig_pending", "compute_partition", "memory_partition"),
    *("compute_mode", "virtualization", "confidential_mode", "process_isolation"),
    *("confidential_capable", "confidential_ready", "confidential_multi_gpu", "confidential_cpu"),
)
FIRMWARE_FIELDS = ("vbios", "gsp", "inforom", "inforom_oem", "inforom_ecc", "inforom_power", "inforom_valid")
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


def merge(vendor: str, readings: list[Reading], reason: str) -> dict[str, Any]:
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
    return {
        "vendor": vendor,
        **{field: told.get(field) for field in FIELDS},
        "firmware": {**dict.fromkeys(FIRMWARE_FIELDS), **firmware},
        "missing": {field: reasons.get(field, reason) for field in untold},
    }
