"""What the probe hands to the checks."""

from __future__ import annotations

from typing import TypedDict


class Iommu(TypedDict):
    units: int
    passthrough: bool


class Vfio(TypedDict):
    groups: dict[str, list[str] | None]
    unsafe: list[str]


class Bmc(TypedDict):
    ipmi_devices: list[str]
    smbios_types: list[int]


class Kernels(TypedDict):
    running: str
    installed: list[str]
    # What the boot loader will start. Not in evidence of release 0.1.0.
    next: str
    replaced_since_boot: bool


class Platform(TypedDict):
    secure_boot: str
    lockdown: str
    tpm_versions: list[str | None]
    iommu: Iommu
    vfio: Vfio
    usb: dict[str, bool]
    thunderbolt: dict[str, str | None]
    bmc: Bmc
    kernels: Kernels


class Evidence(TypedDict):
    platform: Platform
