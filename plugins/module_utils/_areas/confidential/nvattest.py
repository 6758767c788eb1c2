"""Running NVIDIA's verifier. Its older Python verifier is never run, because that can set the GPUs' ready state."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from ..._core.host import Host, Unreadable
from .evidence import Attested

PLACES = {"rim_url": "--rim-url", "rim_dir": "--rim-dir", "ocsp_url": "--ocsp-url", "nras_url": "--nras-url"}
# The key goes from its file into the verifier's environment, and is on no command line.
WITH_KEY = (
    'NV_ATTESTATION_SERVICE_KEY=$(command -p tr -cd "!-~" < "$0") && export NV_ATTESTATION_SERVICE_KEY && exec "$@"'
)
# The signed token is left out: until it expires, a relying party may take it as proof.
KEPT_CLAIMS = re.compile(r"eat_nonce|measres|secboot|dbgstat|ueid|hwmodel|x-nvidia-.*")


def parse(text: str) -> Attested:
    """`nvattest --format json attest`. Log lines may stand around the document."""
    for start in re.finditer(r"(?m)^\{", text):
        try:
            result = json.JSONDecoder().raw_decode(text, start.start())[0]
        except (ValueError, RecursionError):
            continue
        if isinstance(result.get("result_code"), int) and not isinstance(result["result_code"], bool):
            break
    else:
        raise Unreadable("nvattest printed no result")
    claims = result.get("claims") or []
    # A list from the command, but by device's name from NVIDIA's service.
    devices = list(claims.values()) if isinstance(claims, dict) else claims
    if not isinstance(devices, list) or not all(isinstance(device, dict) for device in devices):
        raise Unreadable("nvattest printed claims of a form that is not known")
    return {
        "code": result["result_code"],
        "message": str(result.get("result_message"))[:200],
        "devices": [{name: value for name, value in each.items() if KEPT_CLAIMS.fullmatch(name)} for each in devices],
    }


def attest(host: Host, device: str, settings: Mapping[str, Any]) -> Attested:
    program = host.which("nvattest")
    if not program:
        raise Unreadable("nvattest, NVIDIA's verifier, is not on PATH")
    argv = [program, "--format", "json", "attest", "--device", device]
    argv += ["--verifier", settings["verifier"], "--nonce", settings["nonce"]]
    argv += ["--rim-store", "dir"] * bool(settings["rim_dir"])
    argv += [word for name, flag in PLACES.items() if settings[name] for word in (flag, settings[name])]
    if settings["key_file"]:
        if not host.value(settings["key_file"]):
            raise Unreadable(f"{settings['key_file']} (gpusec_attestation_key_file) is absent or empty")
        argv = ["/bin/sh", "-c", WITH_KEY, host.path(settings["key_file"]), *argv]
    try:
        done = host.run(argv, label="nvattest")
    except Unreadable as error:
        raise Unreadable(f"{error}; it calls NVIDIA's services, so gpusec_tool_timeout may be too short") from error
    try:
        # The exit status is the result's code modulo 256, so it says less than the document.
        return parse(done.stdout)
    except Unreadable as error:
        raise Unreadable(f"{error}, and exited {done.status}") from error
