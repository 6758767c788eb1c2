"""Which controls are the provider's, on a machine that is rented."""

from __future__ import annotations

from typing import NamedTuple

from ...module_utils._core.host import Unreadable
from .._evidence.evidence import MISSHAPEN
from .base import Check, Probes, Verdict


class Provider(NamedTuple):
    name: str
    keeps: str
    # The checks that a tenant cannot fix, by id or area.
    checks: tuple[str, ...]


PROVIDERS = {
    "azure": Provider(
        "Azure",
        "the hardware, the firmware of GPUs and BMC, the hypervisor, and the GPUs' confidential mode",
        (
            *("firmware.baseline", "firmware.downgrade", "firmware.inventory", "firmware.peers", "firmware.updates"),
            *("platform.iommu", "platform.usb", "platform.thunderbolt", "platform.bmc_access", "confidential.gpu_mode"),
            *("bmc", "fabric.partitions", "fabric.adapter_firmware", "fabric.dpu_access"),
        ),
    ),
    "runpod": Provider(
        "Runpod",
        "the hardware, firmware, kernel, GPU driver and its settings, disks, audit log and container runtime",
        (
            *("gpu", "nvidia", "amd", "firmware", "platform", "luks", "auditd", "docker", "container", "runtime"),
            *("confidential.cpu", "confidential.gpu_mode", "fabric", "bmc", "kernel"),
        ),
    ),
}


def of(probes: Probes) -> Provider | None:
    try:
        return PROVIDERS.get(probes["machine"]["provider"])
    except (Unreadable, *MISSHAPEN):
        return None


def attributed(verdict: Verdict, check: Check, provider: Provider | None) -> Verdict:
    """For a verdict that needs attention. Its status stays: any host can claim to be a provider's, and that must excuse nothing."""
    if provider and {check.id, check.area} & {*provider.checks}:
        return Verdict(verdict.status, f"{provider.name}'s control, so ask them: {verdict.observed}")
    return verdict
