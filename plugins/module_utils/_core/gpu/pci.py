"""GPUs as the PCI bus shows them, with or without a driver."""

from __future__ import annotations

from ..host import Host
from ..text import pairs
from .record import Reading, pci_address

DEVICES = "/sys/bus/pci/devices"
VENDORS = {"0x10de": "nvidia", "0x1002": "amd"}
DRIVERS = {"nvidia": "nvidia", "amd": "amdgpu"}
# Display controllers and processing accelerators. An NVSwitch or a card's audio function is neither.
GPU_CLASSES = ("0x03", "0x12")


def list_gpus(host: Host) -> dict[str, list[Reading]]:
    """For each vendor, its GPUs."""
    found: dict[str, list[Reading]] = {"nvidia": [], "amd": []}
    for name in host.required_names(DEVICES):
        folder = f"{DEVICES}/{name}"
        vendor = VENDORS.get(host.value(f"{folder}/vendor") or "")
        if vendor and (host.value(f"{folder}/class") or "").startswith(GPU_CLASSES):
            uevent = pairs(host.read(f"{folder}/uevent") or "", "=")
            found[vendor].append(
                {
                    "pci_address": pci_address(name),
                    "pci_id": uevent.get("PCI_ID", "").lower() or None,
                    "driver": uevent.get("DRIVER"),
                }
            )
    return found


def driver_problem(gpu: Reading, expected: str) -> str | None:
    if gpu["driver"] == expected:
        return None
    return f"it is bound to {gpu['driver']}" if gpu["driver"] else "no driver is bound to it"
