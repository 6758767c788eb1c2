"""The policy as the firewall's plan, which the role loads and the audit compares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ....module_utils._core.ports import spelt
from ..._policy.allow_list import admin_services
from ..luks.policy import tang_endpoints


def plan_of(policy: Mapping[str, Any]) -> dict[str, Any] | None:
    """None if the policy asks for no firewall."""
    own = {name.removeprefix("host_firewall_"): policy[name] for name in policy if name.startswith("host_firewall_")}
    if own["remove"] or not (own["admin_networks"] and own["cluster_networks"]):
        return None

    def rules(name: str, side: str) -> list[dict[str, Any]]:
        return [{"networks": each[side], "ports": each["ports"], "protocol": each["protocol"]} for each in own[name]]

    return {
        "admin": own["admin_networks"],
        "cluster": own["cluster_networks"],
        "admin_ports": spelt([*own["admin_ports"], *(each["ports"] for each in admin_services(policy))]),
        "inbound": rules("inbound", "sources"),
        "outbound": rules("outbound", "destinations") if own["limit_outbound"] else None,
        **{name: own[name] for name in ("trusted_interfaces", "container_interfaces", "log")},
    }


def needed_servers(policy: Mapping[str, Any]) -> list[dict[str, Any]]:
    """What other roles connect to, and whose loss would show only later: at the next boot, or never."""
    servers = [{"what": "the Tang server", "name": name, "port": port} for name, port in tang_endpoints(policy)]
    if policy.get("log_shipping_host"):
        servers.append({"what": "the SIEM", "name": policy["log_shipping_host"], "port": policy["log_shipping_port"]})
    return servers
