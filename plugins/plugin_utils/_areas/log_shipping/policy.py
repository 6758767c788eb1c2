"""Ties between the variables of `log_shipping`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..._policy.limits import is_host_name
from ..._policy.values import out_of_range

RANGES = {
    "log_shipping_port": (1, 65535),
    "log_shipping_queue_mb": (8, 1_000_000),
    "log_shipping_heartbeat_seconds": (5, 3600),
}
API_FORMS = {
    "name": (r"[A-Za-z0-9][\w.-]{0,31}", "1 to 32 letters, digits or _ . -"),
    "path": (r"(/[^\\\"]*[^/\\\"])?", "a file's absolute path, with no backslash or double quote"),
    "unit": (r"([\w:@.-]{1,200}\.service)?", "a service's whole name, such as triton.service"),
}
MOST_API_LOGS = 100
OPT_IN = {"send the logs to a SIEM": (("log_shipping_host",), "set log_shipping_host")}


def servers(policy: Mapping[str, Any]) -> list[tuple[str, str, int]]:
    host = policy["log_shipping_host"]
    return [("the SIEM", host, policy["log_shipping_port"])] if host else []


def _api_problems(logs: list[dict[str, str]]) -> Iterator[str]:
    if len(logs) > MOST_API_LOGS:
        yield f"log_shipping_api_logs has more than {MOST_API_LOGS} entries. A path can have a wildcard."
        return
    sources = [log["path"] or log["unit"] for log in logs]
    for index, log in enumerate(logs):
        where = f"log_shipping_api_logs[{index}]"
        for field, (pattern, form) in API_FORMS.items():
            if not re.fullmatch(pattern, log[field], re.ASCII):
                yield f"{where}.{field} has {log[field][:80]!r}, which must be {form}."
        if bool(log["path"]) == bool(log["unit"]):
            yield f"{where} needs either `path` or `unit`."
        elif sources[index] in sources[:index]:
            yield f"{where} names {sources[index][:80]} a second time. Remove one."


def problems(policy: Mapping[str, Any]) -> Iterator[str]:
    yield from out_of_range(policy, RANGES)
    yield from _api_problems(policy.get("log_shipping_api_logs", []))
    host = policy.get("log_shipping_host")
    if not host or policy.get("log_shipping_remove"):
        return
    name = policy.get("log_shipping_server_name") or host
    if not is_host_name(host):
        yield f"log_shipping_host has {host[:80]!r}, which must be a DNS name or an address. The port is log_shipping_port."
    elif not is_host_name(name.removeprefix("*.")) or re.fullmatch(r"[0-9.]+|.*:.*", name):
        yield f"rsyslog knows the receiver by a DNS name in its certificate, which {name[:80]!r} is not. Set log_shipping_server_name."
    if not policy.get("gpusec_tls_ca_file", True):
        yield "log_shipping_host needs gpusec_tls_ca_file: logs leave a host only under mutual TLS."
