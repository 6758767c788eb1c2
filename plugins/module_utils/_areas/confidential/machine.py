"""What kind of machine this is, and whose, by its own files. No metadata service is asked."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any

from ..._core.gpu.record import Gpu
from ..._core.host import Host, Unreadable, attempt
from ..._core.parallel import failure
from .evidence import Machine

# On-premises Azure Stack has it too. The vendor's name would match every Hyper-V guest.
AZURE_ASSET_TAG = "7783-7084-3265-9085-8269-3286-77"
# The CPU flag `sev_snp` is no sign of a guest: hosts have it too.
GUEST_SIGNS = {
    "sev_snp": ("/sys/devices/system/cpu/sev/vmpl", "/sys/devices/platform/sev-guest", "/sys/class/misc/sev-guest"),
    "tdx": ("/sys/class/misc/tdx_guest",),
}
HOST_PARAMETERS = {"sev_snp": "kvm_amd/parameters/sev_snp", "tdx": "kvm_intel/parameters/tdx"}
DETECTED = {"sev-snp": "sev_snp", "tdx": "tdx"}
# Machines that only call Runpod's API set its other variables.
RUNPOD_MARK = re.compile(r"(?:^|\0|\n)(?:export )?RUNPOD_POD_ID=\"?\w")


def _is_runpod(host: Host) -> bool:
    """These places also hold the account's API key, so nothing of them is kept."""
    if host.root == "/" and os.environ.get("RUNPOD_POD_ID"):
        return True
    return any(RUNPOD_MARK.search(host.read(path) or "") for path in ("/etc/rp_environment", "/proc/1/environ"))


def is_container(host: Host) -> bool:
    """containerd leaves no marker in a pod, but the kubelet sets this variable in each."""
    if host.is_container():
        return True
    is_machine = host.value("/proc/2/comm") == "kthreadd"
    return not is_machine and "\0KUBERNETES_SERVICE_HOST=" in "\0" + (host.read("/proc/1/environ") or "")


def provider(host: Host) -> str | None:
    if host.is_container() and _is_runpod(host):
        return "runpod"
    return "azure" if _is_azure(host) else None


def _is_azure(host: Host) -> bool:
    return host.value("/sys/class/dmi/id/chassis_asset_tag") == AZURE_ASSET_TAG


def _cpu_flags(host: Host) -> list[str]:
    flags = re.search(r"(?m)^flags\s*:(.*)", host.read("/proc/cpuinfo") or "")
    return flags[1].split() if flags else []


def is_virtual(host: Host) -> bool:
    if flags := _cpu_flags(host):
        return "hypervisor" in flags
    # Only x86 has that flag.
    said = host.run(["systemd-detect-virt", "--vm"]).stdout.strip()
    if not said:
        raise Unreadable("neither the CPU nor systemd-detect-virt tells whether it is a virtual machine")
    return said != "none"


def confidential_guest(host: Host) -> str | None:
    host.required_names("/sys/class")
    found = next((kind for kind, paths in GUEST_SIGNS.items() if any(map(host.exists, paths))), None)
    if found or "tdx_guest" in _cpu_flags(host):
        return found or "tdx"
    if not _is_azure(host):
        return None
    # Azure's paravisor hides those signs from the kernel's files. systemd 254 and later read them from the CPU.
    said = host.run(["systemd-detect-virt", "--cvm"]).stdout.strip() if host.which("systemd-detect-virt") else ""
    if not said:
        raise Unreadable("Azure hides the usual signs of a confidential VM, and systemd-detect-virt has no --cvm here")
    return DETECTED.get(said)


def confidential_host(host: Host) -> str | None:
    host.required_names("/sys/module")
    return next(
        (kind for kind, name in HOST_PARAMETERS.items() if host.value(f"/sys/module/{name}") in ("Y", "1")), None
    )


def guest_by_driver(gpus: Sequence[Gpu]) -> str | None:
    """NVIDIA's driver sees through Azure's paravisor."""
    return "sev_snp" if any(gpu.get("confidential_cpu") == "sev_snp_vtom" for gpu in gpus) else None


def read(host: Host, _settings: object = None) -> Machine:
    return {
        "confidential_guest": attempt(confidential_guest, host),
        "confidential_host": attempt(confidential_host, host),
        "provider": attempt(provider, host),
        "container": attempt(is_container, host),
        "virtual": attempt(is_virtual, host),
    }


def facts(host: Host, gpus: Sequence[Gpu]) -> dict[str, Any]:
    found = read(host)
    found["confidential_guest"] = guest_by_driver(gpus) or found["confidential_guest"]
    missing = {name: failure(value) for name, value in found.items() if failure(value)}
    return {**found, **dict.fromkeys(missing), "missing": missing}
