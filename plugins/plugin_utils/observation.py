"""What the probes need to know of the policy."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from typing import Any

from ..module_utils.host import attempt
from ..module_utils.text import is_within
from . import clair
from .checks.catalogue import AREAS
from .policy import roster

# Reserved for documentation. sshd is only asked what it would do for one; nothing is sent there.
OUTSIDE_ADDRESSES = ("192.0.2.1", "198.51.100.1", "203.0.113.1", "2001:db8::1")
MOST_SAMPLES = 25


def arguments(policy: Mapping[str, Any]) -> dict[str, Any]:
    accounts = roster.accounts(policy)
    # One person stands for each role, but every other account has rules of its own.
    samples = {each["role"] or each["name"]: each["name"] for each in accounts}
    outside = [address for address in OUTSIDE_ADDRESSES if not is_within(address, policy["ssh_mfa_cluster_networks"])]
    return {
        "tool_timeout": policy["gpusec_tool_timeout"],
        "model_dirs": policy["auditd_policy_model_dirs"],
        "remap_account": policy["gpu_isolation_remap_account"],
        "sample_users": list(samples.values())[:MOST_SAMPLES],
        "roster_names": [each["name"] for each in accounts if each["role"] != "admin"],
        "outside_address": (outside or OUTSIDE_ADDRESSES)[0],
        "areas": {
            area.__name__.rpartition(".")[2]: area.probe_settings(policy)
            for area in AREAS
            if hasattr(area, "probe_settings")
        },
    }


class Inquiry:
    """One audit of one host, with the controller's own part in the evidence."""

    def __init__(self, policy: Mapping[str, Any]) -> None:
        self.policy = policy
        self.arguments = arguments(policy)
        # 32 bytes, as NVIDIA's GPUs take it. It is not in `arguments()`, which must give the same for the same policy.
        self.nonce = secrets.token_hex(32) if policy["gpusec_attestation"] else None
        self.arguments["areas"]["confidential"]["nonce"] = self.nonce

    def completed(self, probes: Mapping[str, Any]) -> dict[str, Any]:
        """What the host sent under these names is replaced, so it cannot choose the nonce that it is judged by."""
        return {**probes, "challenge": {"nonce": self.nonce}, "clair": attempt(clair.for_host, probes, self.policy)}
