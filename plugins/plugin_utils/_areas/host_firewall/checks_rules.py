"""Checks for the table that host_firewall loads. A site's other firewall is not judged."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping

from ....module_utils._areas.host_firewall import state
from ....module_utils._areas.host_firewall.evidence import Evidence, Firewall, Plan
from ....module_utils._areas.host_firewall.plan import is_inside, rules_text
from ....module_utils._core.host import Unreadable
from ....module_utils._core.networks import joined
from ....module_utils._core.ports import LAST_PORT, port_ranges
from ....module_utils._core.text import some
from ..._core.recent import remembered
from ..._judge.base import REMOTE_API, Policy, Verdict, check, failed, none_of
from ..._policy import templates
from .plan import plan_of, template_values

REMEDY = "Set host_firewall_admin_networks and host_firewall_cluster_networks, and run harden."
BOUNDARY = ("NIST SC-7", "NIST AC-4", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)")
INTERFACES = ("trusted_interfaces", "container_interfaces")
NOT_SET_UP = "host_firewall has not been applied"
FAULTS = {
    "absent": "the table inet gpusec is not loaded",
    "changed": "the table inet gpusec was changed after harden loaded it",
}
UNITS = {state.UNIT_FILE: "gpusec-firewall.service", state.NFTABLES_DROP_IN: "nftables-drop-in.conf"}


def _loaded(found: Firewall) -> Plan | str:
    """The recorded plan, or why the kernel cannot be taken to hold it."""
    if not found["is_set_up"]:
        return NOT_SET_UP
    if found["table"] in FAULTS:
        return FAULTS[found["table"]]
    if found["table"] != "as loaded" or not found["plan"]:
        raise Unreadable("the table cannot be compared until harden has loaded it with this version of nft")
    return found["plan"]


def _differences(loaded: Mapping[str, object], wanted: Plan | None, keys: tuple[str, ...]) -> list[str]:
    differing = [key.replace("_", " ") for key in keys if wanted and loaded[key] != wanted.get(key)]
    return [f"the loaded rules differ from the policy in: {some(differing, 8)}"] * bool(differing)


@remembered
def _everywhere(networks: list[str]) -> list[str]:
    return [each for version in (4, 6) for each in joined(networks, version) if each.endswith("/0")]


def _open_uplinks(found: Firewall, plan: Plan) -> list[str]:
    names = [name for name in found["uplinks"] if is_inside(plan, name)]
    return [f"all traffic passes on {name}, which has the default route" for name in names]


@remembered
def _open_to_all(plan: Plan) -> list[str]:
    faults = [f"every port is open to {each}" for each in _everywhere(plan["cluster"])]
    public = [rule for rule in plan["inbound"] if _everywhere([*rule["networks"], *plan["cluster"]])]
    for protocol in ("tcp", "udp"):
        ports = [each for rule in public if rule["protocol"] in ("any", protocol) for each in rule["ports"]]
        if sum(last - first + 1 for first, last in port_ranges(ports)) == LAST_PORT:
            faults.append(f"host_firewall_inbound opens every {protocol} port to every address")
    return faults


@functools.lru_cache(maxsize=256)
def _wanted_digests(plan_as_json: str) -> dict[str, str]:
    """Of the role's files, for the plan that a host has loaded. Most hosts of a fleet have the same."""
    texts = {path: templates.render("host_firewall", source, {}) for path, source in UNITS.items()}
    if plan := json.loads(plan_as_json):
        rendered = templates.render("host_firewall", "firewall.nft.j2", {"plan": template_values(plan)})
        texts[state.RULES] = rules_text(rendered, plan["site_bridges"])
    return {path: state.digest(text) for path, text in texts.items()}


def _trusted(plan: Plan) -> str:
    return f"; all traffic passes on {some(plan['trusted_interfaces'], 8)}" if plan["trusted_interfaces"] else ""


@check(
    "firewall.in_force",
    "The host denies inbound traffic by default",
    "high",
    REMOTE_API,
    expected="The kernel holds the table inet gpusec, unchanged, with the policy's networks and ports.",
    why="Any user can start a notebook or publish a port, and Docker's published ports pass most firewalls.",
    remedy=REMEDY,
    controls=(*BOUNDARY, "NIST CM-7"),
    site_variable="host_firewall_admin_networks",
)
def in_force(probes: Evidence, policy: Policy) -> Verdict:
    found = probes["firewall"]
    if isinstance(plan := _loaded(found), str):
        return failed(plan)
    keys = ("admin", "cluster", "admin_ports", "inbound", *INTERFACES)
    newer = [name for name in found["site_bridges"] if name not in plan["site_bridges"]]
    faults = [f"{name} is taken for a Docker bridge" for name in newer if "br-*" in plan["container_interfaces"]]
    return none_of(
        _differences(plan, plan_of(policy), keys) + faults + _open_uplinks(found, plan) + _open_to_all(plan),
        f"every port is open to {some(plan['cluster'])}, and {some(plan['admin_ports'])} to {some(plan['admin'])}; "
        f"further rules: {len(plan['inbound'])}{_trusted(plan)}",
    )


@check(
    "firewall.at_boot",
    "The firewall outlasts a reboot",
    "medium",
    REMOTE_API,
    expected="gpusec-firewall.service is enabled, and its file holds the rules that harden loaded.",
    why="The next reboot would otherwise open the host, or load rules that no login has proved.",
    remedy=REMEDY,
    controls=("NIST SC-7", "NIST CM-6"),
    site_variable="host_firewall_admin_networks",
)
def at_boot(probes: Evidence, _policy: Policy) -> Verdict:
    found = probes["firewall"]
    if not found["is_set_up"]:
        return failed(NOT_SET_UP)
    # In evidence from 0.1.0, a changed file is among the faults.
    wanted = _wanted_digests(json.dumps(found["plan"])) if "boot_files" in found else {}
    changed = [
        f"{path} is missing or changed" for path, digest in wanted.items() if found["boot_files"][path] != digest
    ]
    return none_of(changed + found["boot_faults"], "its unit loads it before the network")


@check(
    "firewall.outbound",
    "The host connects only to listed destinations",
    "medium",
    REMOTE_API,
    expected="The loaded table limits outbound traffic to the policy's list, and that list is not the whole internet.",
    why="Whoever can read model weights or data can otherwise send them anywhere.",
    remedy="List what the host needs in host_firewall_outbound, set host_firewall_limit_outbound, and run harden.",
    controls=(*BOUNDARY, "GDPR 5(1)(f)"),
    site_variable="host_firewall_limit_outbound",
)
def outbound(probes: Evidence, policy: Policy) -> Verdict:
    found = probes["firewall"]
    if isinstance(plan := _loaded(found), str):
        return failed(plan)
    if plan["outbound"] is None:
        return failed("outbound traffic is not limited")
    networks = [
        *plan["admin"],
        *plan["cluster"],
        *(network for rule in plan["outbound"] for network in rule["networks"]),
    ]
    if everything := _everywhere(networks):
        return failed(f"the limit lets traffic out to {some(everything)}")
    return none_of(
        _differences(plan, plan_of(policy), ("admin", "cluster", "outbound", *INTERFACES)) + _open_uplinks(found, plan),
        f"it reaches the admin and cluster networks; further rules: {len(plan['outbound'])}{_trusted(plan)}",
    )
