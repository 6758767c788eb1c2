"""Evidence on the machine's part in confidential computing, and the GPUs' attestation."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..._core.gpu import nvidia
from ..._core.host import Host, Unreadable
from ..._core.observe import Probes
from ..._core.parallel import side_by_side
from . import machine, nvattest


def _switches(host: Host, settings: dict[str, Any]) -> dict[str, Any] | None:
    """Only Protected PCIe trusts the NVSwitches, so only there do they have to be attested."""
    is_trusted = nvidia.confidential_state(host)["confidential_multi_gpu"] == "protected_pcie"
    return nvattest.attest(host, "nvswitch", settings) if is_trusted else None


def attestation(host: Host, policy: dict[str, Any]) -> dict[str, Any]:
    settings = policy
    if not settings.get("nonce"):
        raise Unreadable("no attestation was asked for: set gpusec_attestation")
    # NVML would load the module, and that would be a change.
    if not nvidia.loaded_version(host):
        raise Unreadable("the NVIDIA driver is not loaded")
    readers: dict[str, Callable[[], Any]] = {
        "gpus": functools.partial(nvattest.attest, host, "gpu", settings),
        "switches": functools.partial(_switches, host, settings),
    }
    return side_by_side(readers, host.timeout + 2)


PROBES: Probes = {
    "machine": lambda host, _policy: machine.read(host),
    "attestation": attestation,
}
