"""The policy for confidential computing."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..._policy.limits import is_plain_url

# Each setting, and the verifier that reads it.
VERIFIER_OF = {"rim_dir": "local", "rim_url": "local", "ocsp_url": "local", "nras_url": "remote"}


def problems(policy: Mapping[str, Any]) -> Iterator[str]:
    verifier = policy.get("gpusec_attestation")
    if verifier and policy.get("gpusec_confidential_role", "guest") != "guest":
        yield "gpusec_attestation needs gpusec_confidential_role: guest. A GPU is attested from the guest that has it."
    given = {name: policy.get(f"gpusec_attestation_{name}") for name in (*VERIFIER_OF, "key_file")}
    for name, value in ((name, value) for name, value in given.items() if value):
        variable = f"gpusec_attestation_{name}"
        # What these two serve is signed, but the remote service also hands out the keys that its answer is checked by.
        is_signed = name in ("rim_url", "ocsp_url")
        if name.endswith("_url") and not is_plain_url(re.sub("^http:", "https:", value) if is_signed else value):
            yield f"{variable} must be https://HOST/PATH, with no password or query: it is stored in the evidence."
        if not name.endswith("_url") and not value.startswith("/"):
            yield f"{variable} must be an absolute path on the host."
        if verifier and VERIFIER_OF.get(name, verifier) != verifier:
            yield f"{variable} is for gpusec_attestation: {VERIFIER_OF[name]}, and would be ignored by {verifier}."
    if given["rim_dir"] and given["rim_url"]:
        yield "Set one of gpusec_attestation_rim_dir and gpusec_attestation_rim_url."
