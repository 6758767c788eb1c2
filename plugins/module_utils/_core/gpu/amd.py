"""AMD GPUs, from sysfs first and then from the vendor's tools."""

from __future__ import annotations

import functools
from typing import Any

from ..host import Host, Unreadable
from ..parallel import failure, side_by_side
from . import amd_smi, amd_sysfs
from .pci import driver_problem
from .record import Gpu, Reading, merge


def _ask_amd_smi(host: Host) -> list[Reading]:
    def ask(verb: str, parse: Any) -> Any:
        return parse(host.output(["amd-smi", verb, "--json"]))

    parsers = {"static": amd_smi.parse_static, "firmware": amd_smi.parse_firmware, "version": amd_smi.parse_version}
    said = side_by_side(
        {verb: functools.partial(ask, verb, parse) for verb, parse in parsers.items()}, host.timeout + 1
    )
    if failure(said["static"]):
        raise Unreadable(failure(said["static"]))
    version = {} if failure(said["version"]) else said["version"]
    firmware = {} if failure(said["firmware"]) else dict(enumerate(said["firmware"]))
    return [{**version, **firmware.get(index, {}), **gpu} for index, gpu in enumerate(said["static"])]


def _ask_tools(host: Host) -> list[Reading]:
    if host.which("amd-smi"):
        return _ask_amd_smi(host)
    if host.which("rocm-smi"):
        return amd_smi.parse_rocm_smi(host.output(["rocm-smi", "--showallinfo", "--json"]))
    raise Unreadable("neither amd-smi nor rocm-smi is on PATH")


def _add_tool_readings(readings: dict[str, list[Reading]], listed: list[Reading]) -> None:
    driven = [address for address, sources in readings.items() if sources[0]["driver"] == "amdgpu"]
    for index, reading in enumerate(listed):
        address = reading.get("pci_address")
        if not address and driven:
            # With no address to go by, only a lone GPU is sure to be the same one.
            if len(driven) == len(listed) == 1:
                readings[driven[0]].append(reading)
        elif not address:
            readings[f"unplaced {index}"] = [reading]
        # The tools list each compute partition as a GPU, under a function number that the bus lacks.
        elif address in readings or f"{address[:-1]}0" not in readings:
            readings.setdefault(address, []).append(reading)


def collect(host: Host, on_bus: list[Reading]) -> list[Gpu]:
    driven = [gpu["pci_address"] for gpu in on_bus if gpu["driver"] == "amdgpu"]
    readers: dict[str, Any] = {address: functools.partial(amd_sysfs.read_gpu, host, address) for address in driven}
    readers.update(topology=lambda: amd_sysfs.read_topology(host), tools=lambda: _ask_tools(host))
    results = side_by_side(readers, host.timeout + 2)

    readings = {gpu["pci_address"]: [gpu] for gpu in on_bus}
    for address in driven:
        if not failure(results[address]):
            readings[address].append(results[address])
        if address in results["topology"]:
            readings[address].append({field: value for field, value in results["topology"][address].items() if value})
    if not failure(results["tools"]):
        _add_tool_readings(readings, results["tools"])

    gpus = []
    for address, sources in readings.items():
        problem = driver_problem(sources[0], "amdgpu") if "driver" in sources[0] else None
        reason = problem or failure(results.get(address)) or failure(results["tools"]) or "no source gives it"
        gpus.append(merge("amd", sources, reason))
    return gpus
