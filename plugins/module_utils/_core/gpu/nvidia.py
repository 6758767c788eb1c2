"""NVIDIA GPUs, from /proc first and then from the vendor's tools."""

from __future__ import annotations

import functools
import re
import time
from typing import Any

from ..host import Host, Unreadable
from ..parallel import failure, side_by_side
from ..text import pairs
from . import nvidia_smi, nvml
from .pci import driver_problem
from .record import Gpu, Reading, merge, pci_address

PROC = "/proc/driver/nvidia"
# Debian renames the module's file, and its options go by the new name.
MODULE_NAMES = ("nvidia", "nvidia-current", "nvidia-current-open", "nvidia-open", "nvidia-tesla")


def loaded_version(host: Host) -> str | None:
    banner = re.search(r"NVRM version:.*?\s(\d+\.\d+(?:\.\d+)?)\s", host.read(f"{PROC}/version") or "")
    return host.value("/sys/module/nvidia/version") or (banner[1] if banner else None)


def parameters(host: Host) -> dict[str, int]:
    """The loaded module's numeric parameters. They are not under /sys/module."""
    text = host.read(f"{PROC}/params")
    if text is None:
        raise Unreadable(f"{PROC}/params is absent: the NVIDIA driver is not loaded, or /proc hides it")
    return {name: int(value) for name, value in pairs(text).items() if re.fullmatch("[0-9]{1,20}", value)}


def parse_information(text: str) -> Reading:
    # The driver prints question marks for what it learns only once the GPU is first used.
    rows = {name: value for name, value in pairs(text).items() if "?" not in value and value not in ("N/A", "Unknown")}
    reading: Reading = {
        "name": rows.get("Model"),
        "uuid": rows.get("GPU UUID"),
        "firmware.vbios": rows.get("Video BIOS", "").upper() or None,
        "firmware.gsp": rows.get("GPU Firmware"),
        "device_minor": int(rows["Device Minor"]) if re.fullmatch("[0-9]{1,3}", rows.get("Device Minor", "")) else None,
    }
    return {field: value for field, value in reading.items() if value is not None}


def query_text(host: Host) -> str:
    done = host.run(["nvidia-smi", "-q", "-x"])
    # With one GPU lost it still describes the others, and exits with that GPU's error.
    if done.status and "</nvidia_smi_log>" not in done.stdout:
        raise Unreadable(f"nvidia-smi exited {done.status}: {done.complaint}")
    return done.stdout


def query(host: Host) -> list[Reading]:
    return nvidia_smi.parse_query(query_text(host))


def confidential_state(host: Host) -> Reading:
    """The driver has one state for all its GPUs."""
    return nvidia_smi.parse_confidential(host.output(["nvidia-smi", "conf-compute", "-q"]))


def _confidential_mode(host: Host) -> Reading:
    try:
        reading = confidential_state(host)
        is_on = reading["confidential_mode"] != "off"
        if is_on and nvidia_smi.parse_devtools(host.output(["nvidia-smi", "conf-compute", "-d"])):
            reading["confidential_mode"] = "devtools"
    except Unreadable as error:
        return {"missing": {"confidential_mode": str(error)}}
    return reading


def _ask_tools(host: Host) -> list[Reading]:
    started = time.monotonic()
    readings = query(host)
    # The follow-up questions get what is left of the time, and none is asked of a tool that hangs.
    hurried = Host(host.root, max(1, round(host.timeout - (time.monotonic() - started))))
    uuids = [reading["uuid"] for reading in readings if reading.get("uuid")]
    more = side_by_side(
        {"mode": lambda: _confidential_mode(hurried), "inforom": lambda: nvml.validate_inforoms(hurried, uuids)},
        hurried.timeout + 0.5,
    )
    for reading in readings:
        for extra in (more["mode"], more["inforom"].get(reading.get("uuid"), {})):
            reading.update({**extra, "missing": {**reading["missing"], **extra.get("missing", {})}})
    return readings


def _read_information(host: Host, name: str) -> Reading:
    return parse_information(host.read_apart(f"{PROC}/gpus/{name}/information"))


def collect(host: Host, on_bus: list[Reading]) -> list[Gpu]:
    version = loaded_version(host)
    in_proc = {name: pci_address(name) for name in host.names(f"{PROC}/gpus") or ()}
    readers: dict[str, Any] = {name: functools.partial(_read_information, host, name) for name in in_proc}
    # nvidia-smi loads the module when it finds a GPU with none, and that would be a change.
    if host.which("nvidia-smi") and (version or not on_bus or any(gpu["driver"] == "nvidia" for gpu in on_bus)):
        readers["nvidia-smi"] = lambda: _ask_tools(host)
    results = side_by_side(readers, host.timeout + 2)

    readings: dict[str | None, list[Reading]] = {gpu["pci_address"]: [gpu] for gpu in on_bus}
    for name, address in in_proc.items():
        told = {} if failure(results[name]) else results[name]
        readings.setdefault(address, []).append({"pci_address": address, "driver": "nvidia", **told})
    answer = results.get("nvidia-smi", [])
    for reading in [] if failure(answer) else answer:
        readings.setdefault(reading["pci_address"] or reading.get("uuid"), []).append(reading)

    silence = failure(answer) or (
        "nvidia-smi does not list it" if "nvidia-smi" in results else "nvidia-smi is not on PATH"
    )
    gpus = []
    for sources in readings.values():
        problem = driver_problem(sources[0], "nvidia") if len(sources) == 1 else None
        loaded = [{"driver_version": version}] if version and not problem else []
        gpus.append(merge("nvidia", [*loaded, *sources], problem or silence))
    return gpus
