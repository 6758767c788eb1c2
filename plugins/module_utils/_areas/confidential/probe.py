"""Evidence on the machine's part in confidential computing, and the GPUs' attestation."""

from __future__ import annotations

from typing import Any

from ..._core.gpu import nvidia
from ..._core.host import Host, Unreadable
from ..._core.observe import Probes
from ..._core.parallel import side_by_side
from . import machine, nvattest
from .evidence import Attestation, Attested


def _switches(host: Host, settings: dict[str, Any]) -> Attested | None:
    """Only Protected PCIe trusts the NVSwitches, so only there do they have to be attested."""
    is_trusted = nvidia.confidential_state(host)["confidential_multi_gpu"] == "protected_pcie"
    return nvattest.attest(host, "nvswitch", settings) if is_trusted else None


def attestation(host: Host, settings: dict[str, Any]) -> Attestation:
    if not settings.get("nonce"):
        raise Unreadable("no attestation was asked for: set gpusec_attestation")
    # NVML would load the module, and that would be a change.
    if not nvidia.loaded_version(host):
        raise Unreadable("the NVIDIA driver is not loaded")
    found = side_by_side(
        {"gpus": lambda: nvattest.attest(host, "gpu", settings), "switches": lambda: _switches(host, settings)},
        host.timeout + 2,
    )
    return {"gpus": found["gpus"], "switches": found["switches"]}


PROBES: Probes = {"machine": machine.read, "attestation": attestation}
