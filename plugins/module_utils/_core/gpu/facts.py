"""Every GPU of a host."""

from __future__ import annotations

from typing import NamedTuple

from ..host import Host, attempt
from ..parallel import failure, side_by_side
from . import amd, nvidia, pci
from .record import Gpu, merge


class Inventory(NamedTuple):
    gpus: list[Gpu]
    # Why there may be more GPUs than these.
    gaps: list[str]


def collect(host: Host) -> Inventory:
    bus = attempt(pci.list_gpus, host)
    on_bus = {vendor: bus.get(vendor, []) for vendor in ("nvidia", "amd")}
    results = side_by_side(
        {"nvidia": lambda: nvidia.collect(host, on_bus["nvidia"]), "amd": lambda: amd.collect(host, on_bus["amd"])},
        host.timeout + 3,
    )
    gpus: list[Gpu] = []
    for vendor, result in results.items():
        reason = failure(result)
        gpus += [merge(vendor, [gpu], reason) for gpu in on_bus[vendor]] if reason else result
    gap = failure(bus)
    return Inventory(sorted(gpus, key=lambda gpu: gpu["pci_address"] or "~"), [gap] if gap else [])
