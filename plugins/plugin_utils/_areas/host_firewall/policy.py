"""The networks, ports and interfaces of host_firewall. What passes here is safe to put in a rule set."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ....module_utils._areas.host_firewall.services import SERVICES
from ..._policy.networks import network_problems, port_problems
from ..._policy.values import nearest, out_of_range

ROLE = "host_firewall"
INTERFACE = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,13}[A-Za-z0-9_.*-]?"
RULE_LISTS = {f"{ROLE}_inbound": "sources", f"{ROLE}_outbound": "destinations"}
OPT_IN = {"turn the firewall on": (("host_firewall_admin_networks",), "set host_firewall_admin_networks")}


def _listener_problems(entry: dict[str, Any], name: str) -> Iterator[str]:
    if wrong := list(port_problems(entry, "ports", f"{name}.ports")):
        yield from wrong
    elif not any(entry[key] for key in ("ports", "process", "service", "container")):
        yield f"{name} would allow too much. Give it ports, a process, a service or a container."
    elif entry["examine_tls"] and (not entry["process"] or not entry["ports"] or "-" in "".join(entry["ports"])):
        yield f"{name} has examine_tls, so it needs a process and single ports: a connection to a job's port can end the job."
    if entry["service"] and entry["service"] not in SERVICES:
        yield f"{name}.service is not known. Did you mean {nearest(entry['service'], SERVICES)}?"


def problems(policy: dict[str, Any]) -> Iterator[str]:
    for name in (f"{ROLE}_admin_networks", f"{ROLE}_cluster_networks"):
        yield from network_problems(policy, name, name)
    if any(each.endswith("/0") for each in policy.get(f"{ROLE}_cluster_networks", ())):
        yield f"{ROLE}_cluster_networks holds every address, which would leave every port open. Name the cluster's own."
    if f"{ROLE}_admin_ports" in policy:
        yield from port_problems(policy, f"{ROLE}_admin_ports", f"{ROLE}_admin_ports", is_required=True)
    for name, key in RULE_LISTS.items():
        for index, entry in enumerate(policy.get(name, ())):
            yield from network_problems(entry, key, f"{name}[{index}].{key}")
            yield from port_problems(entry, "ports", f"{name}[{index}].ports", is_required=key == "sources")
            if not entry[key]:
                yield f"{name}[{index}].{key} is empty. For every address, write 0.0.0.0/0 and ::/0."
    for name in (f"{ROLE}_trusted_interfaces", f"{ROLE}_container_interfaces"):
        for written in policy.get(name, ()):
            if not re.fullmatch(INTERFACE, written):
                yield f"{name} has {written[:80]!r}, which must be an interface's name, or its start and a *."
    for index, entry in enumerate(policy.get(f"{ROLE}_allowed_listeners", ())):
        yield from _listener_problems(entry, f"{ROLE}_allowed_listeners[{index}]")
    yield from out_of_range(policy, {f"{ROLE}_certificate_days": (0, 3650)})
