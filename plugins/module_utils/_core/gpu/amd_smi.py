"""Parsers for what amd-smi and rocm-smi print. Firmware comes out as sysfs writes it: 0x%08x."""

from __future__ import annotations

import json
import re
from typing import Any

from ..host import Unreadable
from .record import Reading, pci_address

BLOCKS = {
    "psp_sosdrv": "sos",
    "pm": "smc",
    "pldm_bundle": "pldm",
    "cp_mec1": "mec",
    "sdma0": "sdma",
    "sdma1": "sdma2",
    "rlc_restore_list_cntl": "rlc_srlc",
    "rlc_restore_list_gpm_mem": "rlc_srlg",
    "rlc_restore_list_srm_mem": "rlc_srls",
}
# amd-smi dots these blocks' bytes in decimal and the others' in hex. rocm-smi always uses decimal.
DOTTED_DECIMAL = ("smc", "pldm")


def block_name(label: str) -> str:
    name = label.strip().lower().replace(" ", "_")
    return BLOCKS.get(name, name.removeprefix("cp_"))


def firmware_version(text: str, dotted_base: int = 10) -> str | None:
    """None for a block that the GPU does not use, which reads as zero."""
    try:
        if "." in text:
            number = int.from_bytes(bytes(int(part, dotted_base) for part in text.split(".")), "big")
        else:
            number = int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        return None
    return f"0x{number:08x}" if number > 0 else None


def _document(text: str, tool: str) -> Any:
    """The first JSON document. Warnings may come before it, and other documents after."""
    for start in list(re.finditer(r"(?m)^[ \t]*(?=[\[{])", text))[:20]:
        try:
            return json.JSONDecoder().raw_decode(text, start.end())[0]
        except (ValueError, RecursionError):
            continue
    raise Unreadable(f"{tool} printed no JSON")


def _gpu_entries(text: str) -> list[dict[str, Any]]:
    document = _document(text, "amd-smi")
    entries = document.get("gpu_data") if isinstance(document, dict) else document
    if not isinstance(entries, list):
        raise Unreadable(f"amd-smi says: {document.get('error', 'nothing of any GPU')}")
    return [entry for entry in entries if isinstance(entry, dict)]


def _text(entry: Any, *path: str) -> str | None:
    for key in path:
        entry = entry.get(key) if isinstance(entry, dict) else None
    return entry.strip() if isinstance(entry, str) and entry.strip() not in ("", "N/A", "0") else None


def _module_version(text: str | None) -> str | None:
    """With the kernel's own driver, the tools print the kernel's banner here instead."""
    return text if text and re.fullmatch(r"[0-9.]+", text) else None


def _unique_id(text: str | None) -> str | None:
    return text.lower().removeprefix("0x").zfill(16) if text else None


def _pci_id(device: str | None) -> str | None:
    return f"1002:{device[2:].lower()}" if device else None


def _told(reading: Reading) -> Reading:
    return {field: value for field, value in reading.items() if value is not None}


def parse_static(text: str) -> list[Reading]:
    """`amd-smi static --json`."""
    readings = []
    for entry in _gpu_entries(text):
        isolation = {"Enabled": [1], "Disabled": [0]}.get(_text(entry, "process_isolation") or "")
        reading = {
            "pci_address": pci_address(_text(entry, "bus", "bdf")),
            "pci_id": _pci_id(_text(entry, "asic", "device_id")),
            "name": _text(entry, "asic", "market_name"),
            "uuid": _unique_id(_text(entry, "asic", "asic_serial")),
            "serial": _text(entry, "board", "product_serial"),
            "architecture": _text(entry, "asic", "target_graphics_version"),
            "driver": _text(entry, "driver", "name"),
            "driver_version": _module_version(_text(entry, "driver", "version")),
            "firmware.vbios": _text(entry, "ifwi", "part_number") or _text(entry, "vbios", "part_number"),
            "ecc": (_text(entry, "ras", "ecc_block_state", "UMC") or "").lower() or None,
            "process_isolation": isolation,
        }
        readings.append(_told(reading))
    return readings


def parse_firmware(text: str) -> list[Reading]:
    """`amd-smi firmware --json`, in the same order as `static`."""
    readings = []
    for entry in _gpu_entries(text):
        reading = {}
        for item in entry["fw_list"] if isinstance(entry.get("fw_list"), list) else ():
            block = block_name(_text(item, "fw_id") or "")
            base = 10 if block in DOTTED_DECIMAL else 16
            reading[f"firmware.{block}"] = firmware_version(_text(item, "fw_version") or "", base)
        readings.append(_told(reading))
    return readings


def parse_version(text: str) -> Reading:
    """`amd-smi version --json`."""
    entry = next(iter(_gpu_entries(text)), {})
    version = _module_version(_text(entry, "amdgpu_version") or _text(entry, "driver_kernel_version"))
    return _told({"rocm_version": _text(entry, "rocm_version"), "driver_version": version})


def parse_rocm_smi(text: str) -> list[Reading]:
    """`rocm-smi --showallinfo --json`."""
    document = _document(text, "rocm-smi")
    if not isinstance(document, dict):
        raise Unreadable("rocm-smi printed JSON of an unknown shape")
    readings = []
    for key, card in document.items():
        if not key.startswith("card") or not isinstance(card, dict):
            continue
        name = _text(card, "Card Series") or _text(card, "Card series")
        reading = {
            "pci_address": pci_address(_text(card, "PCI Bus")),
            "pci_id": _pci_id(_text(card, "Device ID") or _text(card, "GPU ID")),
            # With no pci.ids file, it prints the vendor's number for a name.
            "name": None if name and name.startswith("0x") else name,
            "uuid": _unique_id(_text(card, "Unique ID")),
            "serial": _text(card, "Serial Number"),
            "architecture": _text(card, "GFX Version"),
            "driver": "amdgpu",
            "driver_version": _module_version(_text(document, "system", "Driver version")),
            "firmware.vbios": _text(card, "VBIOS version"),
        }
        for label in card:
            if label.endswith(" firmware version"):
                block = block_name(label.removesuffix(" firmware version"))
                reading[f"firmware.{block}"] = firmware_version(_text(card, label) or "")
        readings.append(_told(reading))
    return readings
