"""Sealing a secret with the TPM or with Tang."""

from __future__ import annotations

import json
from typing import Any

from ..._core.host import Host
from ..._core.volumes.tools import Denied, Done, Failed, call, try_to

TPM = "/dev/tpmrm0"
PARTS = ("protected", "encrypted_key", "iv", "ciphertext", "tag")
# clevis gives curl no time limit.
SECONDS = 120
# One answer of a TPM holds no more, and older tpm2-tools ask only once.
PCRS_AT_ONCE = 8


def _pin(method: str, settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if method == "tpm2":
        # The default bank is SHA-1, which many TPMs leave empty.
        measured = {"pcr_ids": ",".join(map(str, settings["pcrs"]))} if settings["pcrs"] else {}
        return "tpm2", {"pcr_bank": "sha256", **measured}
    servers = [{"url": each["url"], "thp": each["thumbprint"]} for each in settings["servers"]]
    return ("sss", {"t": settings["threshold"], "pins": {"tang": servers}}) if servers[1:] else ("tang", servers[0])


def seal(host: Host, method: str, settings: dict[str, Any], secret: bytes) -> dict[str, str]:
    """A JWE in the form that clevis's own tokens hold. Never with `-y`, which would skip the thumbprint."""
    if method == "tpm2" and not host.exists(TPM):
        raise Failed(f"there is no TPM 2.0 ({TPM}): turn it on in the firmware, or use another method")
    pin, config = _pin(method, settings)
    try:
        sealed = call(host, ["clevis", "encrypt", pin, json.dumps(config)], secret, SECONDS)
    except Failed as error:
        fix = " Every Tang server must be up to enrol, and have the pinned thumbprint." * (method == "tang")
        if len(settings.get("pcrs", ())) > PCRS_AT_ONCE:
            fix = f" Older tpm2-tools take at most {PCRS_AT_ONCE} PCRs: name fewer in luks_tpm2_pcrs."
        raise Failed(f"{error}{fix}") from error
    return dict(zip(PARTS, sealed.decode().strip().split(".")))


def compact(jwe: dict[str, str]) -> str:
    return ".".join(jwe.get(part, "") for part in PARTS)


def decrypt(host: Host, compact_jwe: str) -> Done:
    return try_to(host, ["clevis", "decrypt"], compact_jwe.encode(), SECONDS)


def unseal(host: Host, method: str, jwe: dict[str, str]) -> bytes:
    done = decrypt(host, compact(jwe))
    if not done.status and done.stdout:
        return done.stdout
    if method == "tpm2" and "policy check failed" in done.complaint:
        raise Denied("the TPM's measurements have changed")
    if method == "tang":
        raise Failed(f"too few Tang servers answered ({done.complaint})")
    raise Failed(done.complaint or f"clevis exited {done.status}")
