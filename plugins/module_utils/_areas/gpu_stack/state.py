"""What a host has of a vendor's stack. The roles and the audit both decide from this."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core import kernels, system
from ..._core.deferred import STATE_FOLDER
from ..._core.gpu import pci
from ..._core.gpu.nvidia import MODULE_NAMES, loaded_version
from ..._core.host import Host, attempt
from ..._core.packages import locks
from ..._core.packages.installed import Package, database, installed_packages
from ..._core.parallel import failure
from ..._core.text import matches
from . import nvidia, prebuilt, precompiled, rocm
from .built import built_module
from .evidence import State
from .part import Part, extra_members

ROLES = {"nvidia": "nvidia_stack", "amd": "rocm_stack"}
PARTS: dict[str, tuple[Any, Any]] = {"nvidia": (nvidia.Driver, nvidia.Toolkit), "amd": (rocm.Driver, rocm.Rocm)}
MODULE_FILES = {"nvidia": MODULE_NAMES, "amd": ("amdgpu",)}
NVSWITCH_CLASS, MELLANOX = "0x0680", "0x15b3"
OPERATOR = "the GPU Operator"


def all_parts(vendor: str, settings: Mapping[str, Any], state: State) -> list[Part]:
    """The driver, then the rest."""
    driver, rest = PARTS[vendor]
    is_precompiled = vendor == "nvidia" and precompiled.is_wanted(settings, state)
    return [(precompiled.Driver if is_precompiled else driver)(settings, state), rest(settings, state)]


def pinned_parts(vendor: str, settings: Mapping[str, Any], state: State) -> list[Part]:
    return [part for part in all_parts(vendor, settings, state) if part.version not in ("", rocm.IN_KERNEL)]


def unfinished_path(vendor: str) -> str:
    """It exists from just before the package manager starts on a change until that change is whole."""
    return f"{STATE_FOLDER}/stacks/{vendor}-unfinished.json"


def _fabric(host: Host, device_ids: Sequence[int]) -> str:
    for folder in (f"{pci.DEVICES}/{name}" for name in host.required_names(pci.DEVICES)):
        vendor = host.value(f"{folder}/vendor") or ""
        if pci.VENDORS.get(vendor) == "nvidia" and (host.value(f"{folder}/class") or "").startswith(NVSWITCH_CLASS):
            return "nvswitch"
        # From Blackwell the switches are not on the bus: a ConnectX bridge leads to them. Its VPD is slow to read.
        is_candidate = vendor == MELLANOX and max(device_ids, default=0) >= nvidia.FIRST_BLACKWELL
        if is_candidate and b"SW_MNG" in (host.read_bytes(f"{folder}/vpd") or b""):
            return "nvlink5"
    return ""


def _nvidia_owner(host: Host, packages: Sequence[Package]) -> str:
    is_in_a_pod = "IS_HOST_DRIVER=false" in (host.read("/run/nvidia/validations/driver-ready") or "")
    if is_in_a_pod or host.names("/run/nvidia/driver") or host.exists("/run/nvidia/nvidia-driver.pid"):
        return OPERATOR
    if any(each.name.startswith(("nvidia-linux-grid", "nvidia-vgpu")) for each in packages):
        return "NVIDIA's vGPU software"
    return "NVIDIA's .run installer" if host.exists("/usr/bin/nvidia-uninstall") else ""


def _amd_owner(host: Host, packages: Sequence[Package]) -> str:
    if host.exists(unfinished_path("amd")) or any(each.name == "amdgpu-dkms" for each in packages):
        return ""
    sources = [name for name in host.names("/usr/src") or () if name.startswith("amdgpu-")]
    if any(host.exists(f"/usr/src/{name}/dkms.conf") for name in sources):
        return "AMD's .run installer"
    # The kernel's own module has no version, and the Operator loads one that is nowhere on the host's disk.
    return OPERATOR if host.value("/sys/module/amdgpu/version") and host.exists("/var/lib/kubelet") else ""


def driven_gpus(host: Host) -> dict[str, list[dict[str, Any]]]:
    """For each vendor that has any, the GPUs that are not passed through to a virtual machine."""
    found = {
        vendor: [gpu for gpu in gpus if "vfio" not in (gpu["driver"] or "")]
        for vendor, gpus in pci.list_gpus(host).items()
    }
    return {vendor: gpus for vendor, gpus in found.items() if gpus}


def read_state(host: Host, vendor: str, extra_packages: Sequence[str]) -> State:
    patterns = [pattern for kind in PARTS[vendor] for pattern in kind.patterns]
    patterns += [locks.VERSIONLOCK_PACKAGE, *(member.stems[0] for member in extra_members(extra_packages))]
    found = installed_packages(host, [*patterns, *(prebuilt.KERNEL_PATTERNS if vendor == "nvidia" else ())])
    packages = [each for each in found if matches(each.name, patterns)]
    kind, bootable = database(host), kernels.in_play(host)
    ids = (re.fullmatch(r"\w{4}:([0-9a-f]{4})", gpu["pci_id"] or "") for gpu in driven_gpus(host).get(vendor, ()))
    device_ids = sorted({int(found[1], 16) for found in ids if found})
    owner = _nvidia_owner(host, packages) if vendor == "nvidia" else _amd_owner(host, packages)
    release = system.release(host)
    return {
        "platform": system.platform(release),
        "os_version": release.get("VERSION_ID", ""),
        "machine": os.uname().machine,
        "database": kind,
        "owner": owner or ("the machine that runs this container" if host.is_container() and not bootable else ""),
        "device_ids": device_ids,
        "fabric": _fabric(host, device_ids) if vendor == "nvidia" else "",
        "packages": packages,
        # Ubuntu names its kernels for NVIDIA's machines after them, so some are in both lists.
        "kernel_packages": [each for each in found if prebuilt.is_of_a_kernel(each)],
        "locked": locks.locked_names(host, kind, found),
        "loaded": loaded_version(host) if vendor == "nvidia" else host.value("/sys/module/amdgpu/version"),
        "kernels": [{"release": each, "module": built_module(host, each, MODULE_FILES[vendor])} for each in bootable],
        "doubt": failure(attempt(kernels.next_boot, host)),
        "is_unfinished": host.exists(unfinished_path(vendor)),
    }
