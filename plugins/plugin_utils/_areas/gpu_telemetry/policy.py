"""The variables of `gpu_telemetry`: their ties, and what the host is told of them."""

from __future__ import annotations

import ipaddress
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from ..._policy import roster
from ..._policy.limits import ACCOUNT_NAME, is_host_name
from ..._policy.values import out_of_form, out_of_range

# The alert on silence waits ten minutes.
RANGES = {"gpu_telemetry_port": (1024, 65535), "gpu_telemetry_interval": (15, 240)}
FORMS = {
    "gpu_telemetry_known_users": ACCOUNT_NAME,
    "gpu_telemetry_node_collectors": ("[a-z][a-z0-9_]{0,40}", "a collector's name"),
}
OPT_IN = {"export the GPUs' metrics": (("gpu_telemetry_enabled",), "set gpu_telemetry_enabled")}


def collector_settings(policy: Mapping[str, Any]) -> dict[str, Any]:
    listed = {account["name"]: account["kind"] for account in roster.accounts(policy)}
    others = dict.fromkeys(policy["ssh_mfa_cluster_accounts"], "service")
    return {
        "accounts": {**others, **dict.fromkeys(policy["gpu_telemetry_known_users"], "person"), **listed},
        "groups": roster.group_names(policy),
        "has_roster": bool(policy["gpusec_people"]),
        "containers_are_jobs": policy["gpu_telemetry_containers_are_jobs"],
        "daemons": policy["gpusec_busy_ignore"],
        "interval": policy["gpu_telemetry_interval"],
        "tool_timeout": policy["gpusec_tool_timeout"],
    }


def problems(policy: dict[str, Any]) -> Iterator[str]:
    yield from out_of_range(policy, RANGES)
    if address := policy.get("gpu_telemetry_address"):
        try:
            policy["gpu_telemetry_address"] = str(ipaddress.ip_address(address.replace("%", "?")))
        except ValueError:
            yield f"gpu_telemetry_address has {address[:80]!r}, which must be one of the host's IP addresses."
    for name in itertools.filterfalse(is_host_name, policy.get("gpu_telemetry_scrapers", ())):
        yield f"gpu_telemetry_scrapers has {name[:80]!r}, which must be a DNS name or an address, as in Prometheus's certificate."
    yield from out_of_form(policy, FORMS)
    is_on = policy.get("gpu_telemetry_enabled") and not policy.get("gpu_telemetry_remove")
    if is_on and not policy.get("gpusec_tls_ca_file", True):
        yield "gpu_telemetry_enabled needs gpusec_tls_ca_file: the metrics are served only under mutual TLS."
