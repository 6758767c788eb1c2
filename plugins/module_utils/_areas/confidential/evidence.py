"""What the probes hand to the checks."""

from __future__ import annotations

from typing import Any, TypedDict

from ..._core.gpu.record import WithGpus


class Machine(TypedDict):
    confidential_guest: str | None
    confidential_host: str | None
    provider: str | None
    container: bool
    virtual: bool


class Attested(TypedDict):
    code: int
    message: str
    # Each one's claims, by NVIDIA's names for them.
    devices: list[dict[str, Any]]


class Attestation(TypedDict):
    gpus: Attested
    switches: Attested | None


class Challenge(TypedDict):
    nonce: str | None


class Evidence(WithGpus):
    machine: Machine
    attestation: Attestation
    # From the controller, whatever the host sent.
    challenge: Challenge
