"""Each GPU's measures, from one call of nvidia-smi and from amdgpu's files."""

from __future__ import annotations

import functools
from typing import Any

from ..._core.gpu import amd_sysfs, nvidia, nvidia_smi, pci
from ..._core.gpu.record import Reading
from ..._core.host import Host, Unreadable
from ..._core.parallel import failure, side_by_side
from ..._core.processes import list_processes
from .metrics import Metrics
from .paths import COLLECTOR

MEASURES = {
    "utilization": "gpu_utilization_ratio",
    "memory_used": "gpu_memory_used_bytes",
    "memory_total": "gpu_memory_total_bytes",
    "temperature": "gpu_temperature_celsius",
    "power": "gpu_power_watts",
    "power_limit": "gpu_power_limit_watts",
}


def _read_nvidia(host: Host, state: dict[str, Any]) -> list[Reading]:
    # nvidia-smi would load the module, and that would be a change.
    if not nvidia.loaded_version(host):
        raise Unreadable("NVIDIA's driver is not loaded")
    # One that is stuck in the driver outlives its kill, and another each minute would pile up.
    if state.get("nvidia_smi_failed") and any(
        each.name == "nvidia-smi" and each.is_of_unit(COLLECTOR) for each in list_processes(host)
    ):
        raise Unreadable("an earlier nvidia-smi is still stuck")
    state["nvidia_smi_failed"] = True
    readings = nvidia_smi.parse_usage(nvidia.query_text(host))
    state["nvidia_smi_failed"] = False
    return [
        {**each, "nodes": [f"/dev/nvidia{each['device_minor']}"]}
        for each in readings
        if each["pci_address"] and (each.keys() & MEASURES.keys() or not each["missing"])
    ]


def _read_amd(host: Host, address: str) -> list[Reading]:
    nodes = [f"/dev/dri/{name}" for name in host.names(f"{pci.DEVICES}/{address}/drm") or ()]
    reading = {**amd_sysfs.read_gpu(host, address), **amd_sysfs.read_usage(host, address)}
    return [{**reading, "pci_address": address, "nodes": nodes}]


def _add_partitions(host: Host, gpus: dict[str, Reading]) -> None:
    """Each compute partition has a render node of its own, under a function number that the bus lacks."""
    for address, partition in amd_sysfs.read_topology(host).items():
        if gpu := gpus.get(address) or gpus.get(f"{address[:-1]}0"):
            gpu.setdefault("nodes", []).append(f"/dev/dri/renderD{partition['render_minor']}")


def read(host: Host, state: dict[str, Any], metrics: Metrics) -> tuple[dict[str, Reading], list[str]]:
    """The host's own GPUs by PCI address, and what could not be read."""
    gpus: dict[str, Reading] = {}
    for vendor, on_bus in pci.list_gpus(host).items():
        metrics.add("gpus", len(on_bus), vendor=vendor)
        # One that is bound to another driver, such as vfio-pci, is a guest's.
        ours = [gpu for gpu in on_bus if gpu["driver"] in (None, pci.DRIVERS[vendor])]
        gpus.update({gpu["pci_address"]: {**gpu, "vendor": vendor, "is_up": False} for gpu in ours})
    amd = [address for address, gpu in gpus.items() if gpu["driver"] == "amdgpu"]
    readers = {address: functools.partial(_read_amd, host, address) for address in amd}
    if nvidia.loaded_version(host) or any(gpu["vendor"] == "nvidia" for gpu in gpus.values()):
        readers["nvidia"] = functools.partial(_read_nvidia, host, state)
    problems = []
    for source, readings in side_by_side(readers, host.timeout + 2).items():
        if reason := failure(readings):
            problems.append(reason)
            continue
        for reading in readings:
            vendor = "nvidia" if source == "nvidia" else "amd"
            gpus[reading["pci_address"]] = {**reading, "vendor": vendor, "is_up": True}
    if amd:
        _add_partitions(host, gpus)
    return gpus, problems


def describe(address: str, gpu: Reading, metrics: Metrics) -> None:
    metrics.add("gpu_up", gpu["is_up"], gpu=address)
    metrics.add("gpu_info", 1, gpu=address, **{field: gpu.get(field) or "" for field in ("vendor", "name", "uuid")})
    for measure, metric in MEASURES.items():
        if measure in gpu:
            metrics.add(metric, gpu[measure], gpu=address)
    for kind in ("corrected", "uncorrected"):
        if f"ecc_{kind}" in gpu:
            metrics.add("gpu_ecc_errors_total", gpu[f"ecc_{kind}"], gpu=address, kind=kind)
    for field, version in gpu.items():
        if (field == "driver_version" or field.startswith("firmware.")) and version:
            component = field.removeprefix("firmware.").removesuffix("_version")
            metrics.add("gpu_firmware_info", 1, gpu=address, component=component, version=version)
