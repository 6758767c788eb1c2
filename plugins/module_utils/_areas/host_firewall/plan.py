"""What a firewall's plan lets through."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase

from ..._core.enforcement import ON_HOST
from ..._core.networks import covers
from ..._core.ports import LAST_PORT, includes, port_ranges
from ..._core.sockets import LOOPBACK
from ..._core.text import is_within
from .evidence import Plan, Rule


def _any_rule(rules: Iterable[Rule], address: str, port: int, protocol: str) -> bool:
    return any(
        rule["protocol"] in ("any", protocol) and includes(rule["ports"], port) and is_within(address, rule["networks"])
        for rule in rules
    )


def admits(plan: Plan, source: str, port: int) -> bool:
    """A TCP connection, by address alone: a trusted interface may let more in."""
    admin: Rule = {"networks": plan["admin"], "ports": plan["admin_ports"], "protocol": "tcp"}
    return is_within(source, LOOPBACK + plan["cluster"]) or _any_rule([admin, *plan["inbound"]], source, port, "tcp")


def lets_out(plan: Plan, destination: str, port: int, protocol: str = "tcp") -> bool:
    return (
        plan["outbound"] is None
        or is_within(destination, LOOPBACK + plan["cluster"] + plan["admin"])
        or _any_rule(plan["outbound"], destination, port, protocol)
    )


def is_inside(plan: Plan, interface: str) -> bool:
    patterns = [*plan["trusted_interfaces"], *plan["container_interfaces"]]
    return interface not in plan["site_bridges"] and any(fnmatchcase(interface, each) for each in patterns)


def rules_text(rendered: str, site_bridges: list[str]) -> str:
    """The role's template with no blank line, and with each line that names a site's bridge once for each."""
    mark = f"{ON_HOST}site_bridge{ON_HOST}"
    lines = filter(None, rendered.split("\n"))
    return "".join(
        f"{line.replace(mark, name)}\n" for line in lines for name in (site_bridges if mark in line else [""])
    )


def _keeps(new: Rule, old: Rule) -> bool:
    new_ports, old_ports = (rule["ports"] or [f"1-{LAST_PORT}"] for rule in (new, old))
    return (
        new["protocol"] in ("any", old["protocol"])
        and port_ranges(new_ports + old_ports) == port_ranges(new_ports)
        and covers(new["networks"], old["networks"])
    )


def takes_from_jobs(old: Plan, new: Plan) -> bool:
    """Whether running work could lose a path. Closing a port to outsiders does not count, and must not have to wait."""
    if not covers(new["cluster"], old["cluster"]):
        return True
    if {*old["trusted_interfaces"]} - {*new["trusted_interfaces"]} or {*old["container_interfaces"]} - {
        *new["container_interfaces"]
    }:
        return True
    if {*new["site_bridges"]} - {*old["site_bridges"]}:
        return True
    if new["outbound"] is None:
        return False
    # Under the limit, the admin networks are also destinations.
    whole = [rule for rule in new["outbound"] if _keeps(rule, {"networks": [], "ports": [], "protocol": "any"})]
    if not covers(
        [*new["admin"], *new["cluster"], *(each for rule in whole for each in rule["networks"])], old["admin"]
    ):
        return True
    return old["outbound"] is None or not all(
        any(_keeps(each, rule) for each in new["outbound"]) for rule in old["outbound"]
    )
