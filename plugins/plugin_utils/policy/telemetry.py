"""The variables of `gpu_telemetry`: their ties, and what the host is told of them."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import roster
from .limits import ACCOUNT_NAME
from .tls import is_host_name

# The alert on silence waits ten minutes.
RANGES = {"gpu_telemetry_port": (1024, 65535), "gpu_telemetry_interval": (15, 240)}


def collector_settings(policy: Mapping[str, Any]) -> dict[str, Any]:
    listed = {account["name"]: account["kind"] for account in roster.accounts(policy)}
    others = dict.fromkeys(policy["ssh_mfa_cluster_accounts"], "service")
    return {
        "accounts": {**others, **dict.fromkeys(policy["gpu_telemetry_known_users"], "person"), **listed},
        "has_roster": bool(policy["gpusec_people"]),
        "containers_are_jobs": policy["gpu_telemetry_containers_are_jobs"],
        "daemons": policy["gpusec_busy_ignore"],
        "interval": policy["gpu_telemetry_interval"],
        "tool_timeout": policy["gpusec_tool_timeout"],
    }


def exporter_settings(policy: Mapping[str, Any]) -> dict[str, Any]:
    return {name: policy[f"gpu_telemetry_{name}"] for name in ("address", "port", "scrapers", "node_collectors")}


def problems(policy: dict[str, Any]) -> Iterator[str]:
    for name, (least, most) in RANGES.items():
        if not least <= policy.get(name, least) <= most:
            yield f"{name} must be from {least} to {most}, not {policy[name]}."
    if address := policy.get("gpu_telemetry_address"):
        try:
            policy["gpu_telemetry_address"] = str(ipaddress.ip_address(address.replace("%", "?")))
        except ValueError:
            yield f"gpu_telemetry_address has {address[:80]!r}, which must be one of the host's IP addresses."
    forms: dict[str, tuple[Callable[[str], object], str]] = {
        "gpu_telemetry_scrapers": (is_host_name, "a DNS name or an address, as in Prometheus's certificate"),
        "gpu_telemetry_known_users": (re.compile(ACCOUNT_NAME[0]).fullmatch, ACCOUNT_NAME[1]),
        "gpu_telemetry_node_collectors": (re.compile("[a-z][a-z0-9_]{0,40}").fullmatch, "a collector's name"),
    }
    for name, (is_valid, form) in forms.items():
        for value in policy.get(name, []):
            if not is_valid(value):
                yield f"{name} has {value[:80]!r}, which must be {form}."
    is_on = policy.get("gpu_telemetry_enabled") and not policy.get("gpu_telemetry_remove")
    if is_on and not policy.get("gpusec_tls_ca_file", True):
        yield "gpu_telemetry_enabled needs gpusec_tls_ca_file: the metrics are served only under mutual TLS."
