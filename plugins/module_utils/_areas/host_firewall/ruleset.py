"""A plan as the text of our nftables table. A drop in any table is final, so ours needs no place in anyone's chains."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .plan import Plan, joined

TABLE = "inet gpusec"
# Declaring the table first makes deleting it safe. nft applies a whole file in one transaction.
CLEAR = f"table {TABLE}\ndelete table {TABLE}\n"
FAMILIES = {4: "ip", 6: "ip6"}
DOCKER_BRIDGES = ("docker0", "docker_gwbridge", "br-*")
# Without these a host loses its IPv6 neighbours and routes. ICMP's errors pass as related traffic.
NEIGHBOURS = (
    "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-solicit, nd-router-advert, mld-listener-query, "
    "mld-listener-report, mld-listener-done, mld2-listener-report } accept"
)
HOUSEKEEPING = (NEIGHBOURS, "ip protocol igmp accept")
KNOWN = "ct state established,related accept"


def _braced(items: Iterable[str]) -> str:
    return f"{{ {', '.join(items)} }}"


def _by_set(name: str, side: str) -> list[str]:
    return [f"{family} {side} @{name}{version} accept" for version, family in FAMILIES.items()]


def _by_rules(rules: Iterable[Mapping[str, Any]], side: str, port: str) -> Iterator[str]:
    for rule in rules:
        protocols = ["tcp", "udp"] if rule["protocol"] == "any" else [rule["protocol"]]
        if rule["ports"]:
            # One rule each: nft 1.0 lists a set of original ports in a form that it cannot load again.
            matches = [f"meta l4proto {each} {port} {ports} " for each in protocols for ports in rule["ports"]]
        else:
            matches = ["" if rule["protocol"] == "any" else f"meta l4proto {rule['protocol']} "]
        for version, family in FAMILIES.items():
            if networks := joined(rule["networks"], version):
                yield from (f"{family} {side} {_braced(networks)} {match}accept" for match in matches)


def _by_interface(key: str, names: Iterable[str], verdict: str = "accept") -> list[str]:
    # One rule each, since nft before 1.0.3 takes no wildcard in a set.
    return [f'{key} "{name}" {verdict}' for name in names]


def _refusal(plan: Plan, direction: str, verdict: str) -> list[str]:
    log = f'limit rate 6/minute log prefix "gpusec-firewall {direction}: " level info'
    return [log] * plan["log"] + [f"counter {verdict}"]


def _inbound_chains(plan: Plan) -> dict[str, list[str]]:
    rules = [{"networks": plan["admin"], "ports": plan["admin_ports"], "protocol": "tcp"}, *plan["inbound"]]
    bridges = [name for name in DOCKER_BRIDGES if name in plan["container_interfaces"]]
    return {
        "from_inside": [
            *_by_set("cluster", "saddr"),
            *_by_interface("iifname", plan["trusted_interfaces"]),
            *_by_interface("iifname", plan["site_bridges"], "return"),
            *_by_interface("iifname", plan["container_interfaces"]),
        ],
        # Broadcasts would crowd all else out of the log.
        "refuse": ["meta pkttype { broadcast, multicast } drop", *_refusal(plan, "in", "drop")],
        "published": ["jump from_inside", *_by_rules(rules, "saddr", "ct original proto-dst"), "goto refuse"],
        # Before Docker 28, a neighbour could route to a container's own address.
        "to_docker": ["jump from_inside", "goto refuse"],
        "routed": [
            *_by_interface("oifname", plan["site_bridges"], "return"),
            *_by_interface("oifname", bridges, "goto to_docker"),
        ],
        "input": [
            "type filter hook input priority filter; policy drop;",
            KNOWN,
            'iifname "lo" accept',
            "jump from_inside",
            *HOUSEKEEPING,
            "meta nfproto ipv4 udp sport 67 udp dport 68 accept",
            "ip6 saddr fe80::/10 udp dport 546 accept",
            *_by_rules(rules, "saddr", "th dport"),
            "ip saddr @admin4 icmp type echo-request accept",
            "ip6 saddr @admin6 icmpv6 type echo-request accept",
            "goto refuse",
        ],
        "forward": [
            "type filter hook forward priority filter; policy accept;",
            KNOWN,
            *["jump from_containers"] * (plan["outbound"] is not None),
            "ct status dnat goto published",
            "jump routed",
            # Also from an interface that the policy does not know, such as a Docker bridge with a name of its own.
            *["goto outbound"] * (plan["outbound"] is not None),
        ],
    }


def _outbound_chains(plan: Plan) -> dict[str, list[str]]:
    return {
        "to_containers": [
            *_by_interface("oifname", plan["site_bridges"], "return"),
            *_by_interface("oifname", plan["container_interfaces"]),
        ],
        "outbound": [
            *_by_set("cluster", "daddr"),
            *_by_set("admin", "daddr"),
            *_by_interface("oifname", plan["trusted_interfaces"]),
            "jump to_containers",
            *_by_rules(plan["outbound"], "daddr", "th dport"),
            # Rejected, so that a program fails at once instead of hanging.
            *_refusal(plan, "out", "reject with icmpx type admin-prohibited"),
        ],
        "from_containers": [
            *_by_interface("iifname", plan["site_bridges"], "return"),
            *_by_interface("iifname", plan["container_interfaces"], "goto outbound"),
        ],
        "output": [
            "type filter hook output priority filter; policy drop;",
            KNOWN,
            'oifname "lo" accept',
            *HOUSEKEEPING,
            "meta nfproto ipv4 udp sport 68 udp dport 67 accept",
            "ip6 daddr ff02::1:2 udp dport 547 accept",
            "goto outbound",
        ],
    }


def render(plan: Plan) -> str:
    blocks = {}
    for name in ("admin", "cluster"):
        for version in FAMILIES:
            networks = joined(plan[name], version)
            elements = [f"elements = {_braced(networks)}"] * bool(networks)
            blocks[f"set {name}{version}"] = [f"type ipv{version}_addr", "flags interval", *elements]
    chains = {**({} if plan["outbound"] is None else _outbound_chains(plan)), **_inbound_chains(plan)}
    blocks.update({f"chain {name}": rules for name, rules in chains.items()})
    body = "".join(
        f"\t{head} {{\n" + "".join(f"\t\t{line}\n" for line in lines) + "\t}\n" for head, lines in blocks.items()
    )
    return f"# Written by gpusec.hardening. Changes here are overwritten.\n{CLEAR}table {TABLE} {{\n{body}}}\n"
