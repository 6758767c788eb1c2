"""What the amdgpu driver says of a GPU.

Every file is read by name. Never walk the device's folder: reading `psp_vbflash` starts a flash.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ..host import Host, Unreadable
from ..text import pairs
from .amd_smi import block_name, firmware_version
from .pci import DEVICES
from .record import Reading

TOPOLOGY = "/sys/class/kfd/kfd/topology/nodes"
AMD_VENDOR_ID = 0x1002
# The memory controller's bit in the RAS feature mask.
RAS_UMC = 1


def _ecc(text: str) -> str:
    return "enabled" if int(text.split()[2], 16) & RAS_UMC else "disabled"


FILES: dict[str, tuple[str, Callable[[str], Any]]] = {
    "name": ("product_name", str),
    "uuid": ("unique_id", str),
    "serial": ("serial_number", str),
    "firmware.vbios": ("vbios_version", str),
    "compute_partition": ("current_compute_partition", str),
    "memory_partition": ("current_memory_partition", str),
    "ecc": ("ras/features", _ecc),
    "process_isolation": ("enforce_isolation", lambda text: [int(word) for word in text.split()]),
}
# Each measure's files, the best first, and the factor to its base unit. An MI300 has no edge sensor, which is temp1.
MEASURES = {
    "utilization": (("gpu_busy_percent",), 0.01),
    "memory_used": (("mem_info_vram_used",), 1),
    "memory_total": (("mem_info_vram_total",), 1),
    "temperature": (("{hwmon}/temp2_input", "{hwmon}/temp1_input"), 1e-3),
    "power": (("{hwmon}/power1_average", "{hwmon}/power1_input"), 1e-6),
    "power_limit": (("{hwmon}/power1_cap",), 1e-6),
}
ECC_COUNTS = {"ecc_corrected": "ce", "ecc_uncorrected": "ue"}


def parse_firmware_info(text: str) -> Reading:
    """debugfs's `amdgpu_firmware_info`, the only source on kernels with no `fw_version` folder."""
    rows = re.findall(
        r"(?m)^(\w[\w ]*?) feature version: [^,\n]*, (?:program: \d+, )?firmware version: (0x[0-9a-f]+)", text
    )
    return {
        f"firmware.{block_name(label)}": firmware_version(value) for label, value in rows if firmware_version(value)
    }


def read_topology(host: Host) -> dict[str, Reading]:
    """What the compute driver knows, by PCI address. A GPU's partitions differ in the function number."""
    readings: dict[str, Reading] = {}
    for node in host.names(TOPOLOGY) or ():
        try:
            rows = pairs(host.read(f"{TOPOLOGY}/{node}/properties") or "", None)
        except Unreadable:
            # The device cgroup hides the nodes of GPUs that this process may not use.
            continue
        numbers = {name: int(value) for name, value in rows.items() if re.fullmatch("[0-9]{1,20}", value)}
        if numbers.get("vendor_id") == AMD_VENDOR_ID:
            place, target = numbers.get("location_id", 0), numbers.get("gfx_target_version", 0)
            readings[f"{numbers.get('domain', 0):04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.{place & 7}"] = {
                "architecture": f"gfx{target // 10000}{target // 100 % 100:x}{target % 100:x}" if target else None,
                "uuid": f"{numbers['unique_id']:016x}" if numbers.get("unique_id") else None,
                "firmware.mec": firmware_version(rows.get("fw_version", "")),
                "render_minor": numbers.get("drm_render_minor"),
            }
    return readings


def _read_firmware(host: Host, address: str) -> Reading:
    folder = f"{DEVICES}/{address}/fw_version"
    names = host.names(folder)
    if names is None:
        return parse_firmware_info(host.read(f"/sys/kernel/debug/dri/{address}/amdgpu_firmware_info") or "")
    versions = {
        name: firmware_version(host.value(f"{folder}/{name}") or "") for name in names if name.endswith("_fw_version")
    }
    return {f"firmware.{name.removesuffix('_fw_version')}": version for name, version in versions.items() if version}


def read_gpu(host: Host, address: str) -> Reading:
    reading: Reading = {"driver_version": host.value("/sys/module/amdgpu/version"), "missing": {}}
    for field, (name, convert) in FILES.items():
        try:
            text = host.value(f"{DEVICES}/{address}/{name}")
            reading[field] = convert(text) if text else None
        except Unreadable as error:
            reading["missing"][field] = str(error)
        except (ValueError, IndexError):
            reading["missing"][field] = f"{name} holds text of an unknown form"
    try:
        reading.update(_read_firmware(host, address))
    except Unreadable as error:
        reading["missing"]["firmware.mec"] = str(error)
    if host.exists(f"{DEVICES}/{address}/physfn") or (reading.get("name") or "").endswith(" VF"):
        reading["virtualization"] = "virtual_function"
    return reading


def read_usage(host: Host, address: str) -> Reading:
    """The measures that the GPU gives. A sensor that it lacks is left out, but one of them has to answer."""
    folder = f"{DEVICES}/{address}"
    hwmon = "hwmon/" + next(iter(host.names(f"{folder}/hwmon") or ()), "hwmon0")
    reading: Reading = {}
    errors = []

    def value(name: str) -> str:
        try:
            return host.value(f"{folder}/{name.format(hwmon=hwmon)}") or ""
        except Unreadable as error:
            errors.append(error)
            return ""

    for measure, (names, factor) in MEASURES.items():
        if number := next((text for text in map(value, names) if re.fullmatch("[0-9]{1,20}", text)), None):
            reading[measure] = int(number) * factor
    # The driver knows the memory's figures without asking the GPU.
    if errors and not reading.keys() & {"utilization", "temperature", "power"}:
        raise errors[0]
    counts = pairs(value("ras/umc_err_count") or value("ras/aca_umc"))
    for measure, name in ECC_COUNTS.items():
        if re.fullmatch("[0-9]{1,20}", counts.get(name, "")):
            reading[measure] = int(counts[name])
    return reading
