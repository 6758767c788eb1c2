"""Judging what NVIDIA's verifier claims of GPUs and NVSwitches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ....module_utils._areas.confidential.evidence import Attested
from ....module_utils._core.text import some
from ..._judge.base import Verdict, failed, passed, unknown

# The verifier's codes that speak against the device. The others say that it could not tell.
REFUSALS = {11, 12, 105, 108, 204, 503, 504, 505, 506, 507, 508, 509, 603, 604, 605, 606, 701, 802}
# The firmware of which each kind of device has reference measurements (RIMs).
PARTS = {"gpu": ("driver", "vbios"), "switch": ("bios",)}
NAMES = {"gpu": "GPU", "switch": "NVSwitch"}
OF_THE_REPORT = ("parsed", "nonce-match", "signature-verified", "cert-chain-fwid-match")
OF_A_RIM = ("fetched", "signature-verified", "version-match", "measurements-available")
GOOD_CHAIN = {"x-nvidia-cert-status": "valid", "x-nvidia-cert-ocsp-status": "good"}


def _faults(claims: Mapping[str, Any], kind: str, nonce: str) -> Iterator[str]:
    """A claim that is absent is a fault. The code alone is not enough, since a site's own policy can make it 0."""
    prefix = f"x-nvidia-{kind}-"
    if str(claims.get("eat_nonce")).lower() != nonce:
        yield "its nonce is not this audit's, so it is a replay"
    for name, wanted in {"measres": "success", "secboot": "true", "dbgstat": "disabled"}.items():
        if str(claims.get(name)).lower() != wanted:
            yield f"{name} is {claims.get(name)}"
    rims = [f"{part}-rim" for part in PARTS[kind]]
    truths = [
        "arch-check",
        *(f"attestation-report-{name}" for name in OF_THE_REPORT),
        *(f"{rim}-{name}" for rim in rims for name in OF_A_RIM),
        *["vbios-index-no-conflict"] * (kind == "gpu"),
    ]
    yield from (f"{name} is not true" for name in truths if claims.get(prefix + name) is not True)
    for name in ("attestation-report", *rims):
        chain = claims.get(f"{prefix}{name}-cert-chain") or {}
        if any(chain.get(field) != good for field, good in GOOD_CHAIN.items()):
            yield f"the certificates of its {name} are {' and '.join(str(chain.get(field)) for field in GOOD_CHAIN)}"


def verdict_on(result: Attested, kind: str, nonce: str, count: int | None = None) -> Verdict:
    """`count` is how many such devices the host has, where that is known."""
    code, devices, name = result["code"], result["devices"], NAMES[kind]
    said = f"nvattest ended with code {code} ({result['message']})"
    if code and code not in REFUSALS:
        return unknown(f"{name}: {said}")
    faults = [f"{name} {index}: {fault}" for index, each in enumerate(devices) for fault in _faults(each, kind, nonce)]
    if code or faults:
        return failed(some([f"{name}: {said}"] * bool(code) + faults, 8))
    attested = len({each.get("ueid") for each in devices} - {None, ""})
    if not attested or attested != (count or len(devices)):
        return failed(f"the result covers {attested} of {count or len(devices) or 'the'} {name} devices")
    return passed(f"{attested} {name} attested with this audit's nonce")
