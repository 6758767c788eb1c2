"""What the probes need to know of the policy."""

from __future__ import annotations

import json
import secrets
from collections.abc import Mapping
from typing import Any

from ...module_utils._core.host import attempt
from .. import _registry


def settings(policy: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """By area. They are the same for the same policy, so stored evidence shows what its audit asked."""
    return {area: of(policy) for area, of in _registry.hooks("checks", "probe_settings").items()}


def request(
    policy: Mapping[str, Any], nonce: str | None = None, with_secrets: Mapping[str, Any] | None = None
) -> dict[str, str]:
    """The arguments of the module `observe`. Probes that need `with_secrets`, the whole policy, are idle without it."""
    areas = {area: {**each, "nonce": nonce} for area, each in settings(policy).items()}
    if with_secrets:
        areas.update(
            {area: of(with_secrets) for area, of in _registry.hooks("checks", "secret_probe_settings").items()}
        )
    return {"request": json.dumps({"tool_timeout": policy["gpusec_tool_timeout"], "areas": areas})}


class Inquiry:
    """One audit of one host, with the controller's own part in the evidence."""

    def __init__(self, policy: Mapping[str, Any], with_secrets: Mapping[str, Any] | None = None) -> None:
        self.policy = with_secrets or policy
        # 32 bytes, as NVIDIA's GPUs take it.
        self.nonce = secrets.token_hex(32) if policy["gpusec_attestation"] else None
        self.request = request(policy, self.nonce, with_secrets)

    def completed(self, probes: Mapping[str, Any]) -> dict[str, Any]:
        """What the host sent under these names is replaced, so it cannot choose the nonce that it is judged by."""
        areas = _registry.hooks("checks", "CONTROLLER_PROBES").values()
        own = {name: attempt(probe, probes, self.policy) for each in areas for name, probe in each.items()}
        return {**probes, **own, "challenge": {"nonce": self.nonce}}
