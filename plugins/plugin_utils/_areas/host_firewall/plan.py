"""The policy as the firewall's plan, which the role loads and the audit compares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ....module_utils._core.networks import joined
from ....module_utils._core.ports import spelt
from ... import _registry
from ..._policy.allow_list import admin_services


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


def _by_version(networks: list[str]) -> dict[int, list[str]]:
    return {version: joined(networks, version) for version in (4, 6)}


def template_values(plan: Mapping[str, Any]) -> dict[str, Any]:
    """A plan as the role's firewall.nft.j2 takes it."""
    rules = {
        side: [
            {"networks": _by_version(each["networks"]), "ports": each["ports"], "protocol": each["protocol"]}
            for each in plan[side] or ()
        ]
        for side in ("inbound", "outbound")
    }
    return {
        **rules,
        **{name: _by_version(plan[name]) for name in ("admin", "cluster")},
        **{name: plan[name] for name in ("admin_ports", "trusted_interfaces", "container_interfaces", "log")},
        "limit_outbound": plan["outbound"] is not None,
    }


def needed_servers(policy: Mapping[str, Any]) -> list[dict[str, Any]]:
    """What other roles connect to, and whose loss would show only later: at the next boot, or never."""
    found = (each for servers in _registry.hooks("policy", "servers").values() for each in servers(policy))
    return [{"what": what, "name": name, "port": port} for what, name, port in found]
