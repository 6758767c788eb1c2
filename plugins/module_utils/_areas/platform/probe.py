"""Evidence on the machine under the GPUs: how it boots, and what can reach its memory."""

from __future__ import annotations

import os
import re

from ..._core import kernels, smbios
from ..._core.efi import secure_boot
from ..._core.gpu import pci
from ..._core.host import Host, Unreadable, attempt
from .evidence import Bmc, Iommu, Kernels, Platform, Vfio

PCI_BRIDGE = "0x0604"
VFIO_UNSAFE = ("vfio/parameters/enable_unsafe_noiommu_mode", "vfio_iommu_type1/parameters/allow_unsafe_interrupts")


def _lockdown(host: Host) -> str:
    chosen = re.search(r"\[(\w+)\]", host.read("/sys/kernel/security/lockdown") or "")
    if not chosen and not host.names("/sys/kernel/security"):
        raise Unreadable("securityfs is not mounted at /sys/kernel/security")
    return chosen[1] if chosen else "unsupported"


def _members(host: Host, kind: str, name: str) -> list[str]:
    """The devices of a sysfs class or bus. A kernel with no driver for it has no such folder."""
    host.required_names(f"/sys/{kind}")
    folder = f"/sys/{kind}/{name}" + ("/devices" if kind == "bus" else "")
    return [f"{folder}/{member}" for member in host.names(folder) or ()]


def _tpm_versions(host: Host) -> list[str | None]:
    return [host.value(f"{device}/tpm_version_major") for device in _members(host, "class", "tpm")]


def _iommu(host: Host) -> Iommu:
    return {
        "units": len(_members(host, "class", "iommu")),
        "passthrough": bool({"iommu=pt", "iommu.passthrough=1"} & set((host.read("/proc/cmdline") or "").split())),
    }


def _vfio(host: Host) -> Vfio:
    groups = {}
    for gpu in (gpu for gpus in pci.list_gpus(host).values() for gpu in gpus if "vfio" in (gpu["driver"] or "")):
        members = host.names(f"{pci.DEVICES}/{gpu['pci_address']}/iommu_group/devices")
        endpoints = [
            each
            for each in members or ()
            if not (host.value(f"{pci.DEVICES}/{each}/class") or "").startswith(PCI_BRIDGE)
        ]
        groups[gpu["pci_address"]] = None if members is None else endpoints
    unsafe = [name.rpartition("/")[2] for name in VFIO_UNSAFE if host.value(f"/sys/module/{name}") == "Y"]
    return {"groups": groups, "unsafe": unsafe}


def _usb(host: Host) -> dict[str, bool]:
    """For each controller, whether it lets any new device in."""
    return {
        os.path.basename(hub): host.value(f"{hub}/authorized_default") not in ("0", "2")
        and host.value(f"{hub}/interface_authorized_default") != "0"
        for hub in _members(host, "bus", "usb")
        if os.path.basename(hub).startswith("usb")
    }


def _thunderbolt(host: Host) -> dict[str, str | None]:
    domains = [
        device for device in _members(host, "bus", "thunderbolt") if os.path.basename(device).startswith("domain")
    ]
    return {os.path.basename(domain): host.value(f"{domain}/security") for domain in domains}


def _bmc(host: Host) -> Bmc:
    devices = [os.path.basename(device) for device in _members(host, "class", "ipmi")]
    return {"ipmi_devices": devices, "smbios_types": attempt(smbios.bmc_interfaces, host)}


def _kernels(host: Host) -> Kernels:
    running, installed = kernels.running(host), kernels.installed(host)
    if not running or not installed:
        raise Unreadable("/boot shows no kernel: something outside the host supplies it")
    image = host.stat(f"/boot/vmlinuz-{running}")
    return {
        "running": running,
        "installed": installed,
        "next": attempt(kernels.next_boot, host),
        "replaced_since_boot": bool(image and image.st_ctime > host.boot_time()),
    }


def platform(host: Host, _settings: None) -> Platform:
    if host.is_container():
        raise Unreadable("this host is a container: audit the machine that runs it")
    return {
        "secure_boot": attempt(secure_boot, host),
        "lockdown": attempt(_lockdown, host),
        "tpm_versions": attempt(_tpm_versions, host),
        "iommu": attempt(_iommu, host),
        "vfio": attempt(_vfio, host),
        "usb": attempt(_usb, host),
        "thunderbolt": attempt(_thunderbolt, host),
        "bmc": attempt(_bmc, host),
        "kernels": attempt(_kernels, host),
    }


PROBES = {"platform": platform}
