"""The policy as the firewall's plan, which the role loads and the audit compares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ....module_utils._areas.host_firewall.evidence import Plan, Rule
from ....module_utils._core.networks import joined
from ....module_utils._core.ports import spelt
from ... import _registry
from .allow_list import admin_services


def plan_of(policy: Mapping[str, Any]) -> Plan | None:
    """None if the policy asks for no firewall."""
    own = {name.removeprefix("host_firewall_"): policy[name] for name in policy if name.startswith("host_firewall_")}
    if own["remove"] or not (own["admin_networks"] and own["cluster_networks"]):
        return None

    def rules(name: str, side: str) -> list[Rule]:
        return [{"networks": each[side], "ports": each["ports"], "protocol": each["protocol"]} for each in own[name]]

    return {
        "admin": own["admin_networks"],
        "cluster": own["cluster_networks"],
        "admin_ports": spelt([*own["admin_ports"], *(each["ports"] for each in admin_services(policy))]),
        "inbound": rules("inbound", "sources"),
        "outbound": rules("outbound", "destinations") if own["limit_outbound"] else None,
        "trusted_interfaces": own["trusted_interfaces"],
        "container_interfaces": own["container_interfaces"],
        "log": own["log"],
        "site_bridges": [],
    }


def _by_version(networks: list[str]) -> dict[int, list[str]]:
    return {version: joined(networks, version) for version in (4, 6)}


def template_values(plan: Plan) -> dict[str, Any]:
    """A plan as the role's firewall.nft.j2 takes it."""
    return {
        **plan,
        "admin": _by_version(plan["admin"]),
        "cluster": _by_version(plan["cluster"]),
        "inbound": [{**each, "networks": _by_version(each["networks"])} for each in plan["inbound"]],
        "outbound": [{**each, "networks": _by_version(each["networks"])} for each in plan["outbound"] or ()],
        "limit_outbound": plan["outbound"] is not None,
    }


def needed_servers(policy: Mapping[str, Any]) -> list[dict[str, Any]]:
    """What other roles connect to, and whose loss would show only later: at the next boot, or never."""
    found = (each for servers in _registry.hooks("policy", "servers").values() for each in servers(policy))
    return [{"what": what, "name": name, "port": port} for what, name, port in found]
