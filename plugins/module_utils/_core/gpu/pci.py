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
VGA, AMD_CPU = "0x0300", "0x1022"


def _is_for_a_screen(host: Host, name: str, kind: str, names: list[str]) -> bool:
    """A graphics card, or a CPU's own graphics, whose other functions are the CPU's."""
    siblings = (other for other in names if other[:-1] == name[:-1])
    return kind.startswith(VGA) or any(host.value(f"{DEVICES}/{each}/vendor") == AMD_CPU for each in siblings)


def list_gpus(host: Host) -> dict[str, list[Reading]]:
    """For each vendor, its GPUs. Graphics that the vendor's driver does not serve are left out beside GPUs that do the work."""
    found: dict[str, list[Reading]] = {"nvidia": [], "amd": []}
    screens, names = [], host.required_names(DEVICES)
    for name in names:
        folder = f"{DEVICES}/{name}"
        vendor = VENDORS.get(host.value(f"{folder}/vendor") or "")
        if vendor and (kind := host.value(f"{folder}/class") or "").startswith(GPU_CLASSES):
            uevent = pairs(host.read(f"{folder}/uevent") or "", "=")
            pci_id = uevent.get("PCI_ID", "").lower() or None
            found[vendor].append({"pci_address": pci_address(name), "pci_id": pci_id, "driver": uevent.get("DRIVER")})
            screens += found[vendor][-1:] * _is_for_a_screen(host, name, kind, names)
    has_instinct = any(gpu not in screens for gpu in found["amd"])
    # A lone card with no driver may be what the host is for, and NVIDIA's beside a CPU's graphics surely is.
    has_better = {"amd": has_instinct or bool(found["nvidia"]), "nvidia": has_instinct}
    return {
        vendor: [
            gpu
            for gpu in gpus
            if not (has_better[vendor] and gpu in screens) or gpu["driver"] in (DRIVERS[vendor], "vfio-pci")
        ]
        for vendor, gpus in found.items()
    }


def driver_problem(gpu: Reading, expected: str) -> str | None:
    if gpu["driver"] == expected:
        return None
    return f"it is bound to {gpu['driver']}" if gpu["driver"] else "no driver is bound to it"
