"""What a node must have again after its reboot: GPUs, drivers, fabric and services."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..host import Host, Unreadable
from ..processes import KUBELETS, list_processes
from . import facts, nvidia_smi, pci
from .fabric import is_fabric_manager_masked
from .record import Gpu

# As the kernel cuts their names.
FABRIC_MANAGER = "nv-fabricmanage"
SERVICES = ("slurmd", *KUBELETS, "dockerd", "containerd", "crio", FABRIC_MANAGER, "nvlsm", "nvidia-imex")
NVSWITCHES = "/proc/driver/nvidia-nvswitch/devices"


def _fabric_and_recovery(host: Host, gpus: list[Gpu]) -> tuple[dict[str, str], dict[str, str]]:
    if not any(gpu["driver"] == "nvidia" for gpu in gpus) or not host.which("nvidia-smi"):
        return {}, {}
    text = host.output(["nvidia-smi", "-q", "-x"])
    return nvidia_smi.parse_fabric(text), nvidia_smi.parse_recovery(text)


def _xgmi_peers(host: Host, address: str) -> int:
    return sum(name.startswith("node") for name in host.names(f"{pci.DEVICES}/{address}/xgmi_hive_info") or ())


def read(host: Host) -> dict[str, Any]:
    gpus, gaps = facts.collect(host)
    if gaps:
        raise Unreadable(f"the GPUs could not be listed: {gaps[0]}")
    try:
        (fabric, recovery), tool_problem = _fabric_and_recovery(host, gpus), None
    except Unreadable as error:
        fabric, recovery, tool_problem = {}, {}, str(error)
    return {
        "boot": host.boot_id(),
        "tool_problem": tool_problem,
        # An A100 reports no fabric state, yet runs no CUDA until Fabric Manager does.
        "needs_fabric_manager": bool(host.names(NVSWITCHES) and host.which("nv-fabricmanager"))
        and not is_fabric_manager_masked(host),
        "services": sorted({each.name for each in list_processes(host) if each.name in SERVICES and each.uid() == 0}),
        "gpus": {
            str(gpu["pci_address"]): {
                "vendor": gpu["vendor"],
                "driver": gpu["driver"],
                "driver_version": gpu["driver_version"],
                # Of the sources, only the vendor's tool tells an NVIDIA GPU's compute mode.
                "silence": gpu["missing"].get("compute_mode"),
                "mig": gpu.get("mig"),
                "fabric": fabric.get(str(gpu["pci_address"])),
                "recovery": recovery.get(str(gpu["pci_address"])),
                "xgmi_peers": _xgmi_peers(host, str(gpu["pci_address"])),
            }
            for gpu in gpus
        },
    }


def _gpu_problems(before: Mapping[str, Any], now: Mapping[str, Any], version: str | None) -> Iterator[str]:
    """`version` is None if no role manages this vendor's driver, and empty if the role cannot foretell it."""
    is_managed = version is not None and before["driver"] != "vfio-pci"
    driver = pci.DRIVERS[now["vendor"]] if is_managed else before["driver"]
    if driver and now["driver"] != driver:
        yield f"is bound to {now['driver'] or 'no driver'}, not to {driver}"
        return
    if is_managed and version and now["driver_version"] != version:
        yield f"runs driver {now['driver_version']}, not {version}"
    if now["silence"] and not before["silence"]:
        yield f"does not answer: {now['silence']}"
    if now["recovery"]:
        yield f"is not fit for work: nvidia-smi gives its recovery action as {now['recovery']}"
    if now["fabric"] != "ready" and (now["fabric"] or before["fabric"]):
        yield f"has not joined the NVSwitch fabric: {now['fabric'] or 'it reports none'}"
    if now["xgmi_peers"] < before["xgmi_peers"]:
        yield f"is in an XGMI hive of {now['xgmi_peers']} GPUs, not {before['xgmi_peers']}"


def problems(
    before: Mapping[str, Any], now: Mapping[str, Any], versions: Mapping[str, str], after_reboot: bool = True
) -> list[str]:
    """How the node falls short of what it was, and of the driver versions by vendor."""
    found = ["the node has not rebooted"] if after_reboot and now["boot"] == before["boot"] else []
    found += [now["tool_problem"]] if now["tool_problem"] else []
    for address, gpu in before["gpus"].items():
        if address not in now["gpus"]:
            found.append(f"GPU {address} is gone")
        else:
            shortfalls = _gpu_problems(gpu, now["gpus"][address], versions.get(gpu["vendor"]))
            found += [f"GPU {address} {shortfall}" for shortfall in shortfalls]
    needed = sorted({*before["services"], *[FABRIC_MANAGER] * now["needs_fabric_manager"]})
    return found + [f"{name} does not run" for name in needed if name not in now["services"]]
