"""The text of the rules.

They keep no state, so they apply to a connection that is open as to a new one. A packet of an open connection is dropped,
and not answered with a reset: that would end the job's other ranks, and the scheduler would then kill what is frozen.
"""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .passages import Passage
from .tables import FAMILIES, TABLE

NOTICE = "# Written by gpusec.hardening. The stage `recover` of the playbook incident removes it.\n"
OPENING = "tcp flags & (syn | ack) == syn"
NEIGHBOURS = (
    "icmpv6 type { nd-router-solicit, nd-router-advert, nd-neighbor-solicit, nd-neighbor-advert, "
    "mld-listener-query, mld-listener-report, mld2-listener-report } accept"
)
# Without these the host would lose its address, or its large packets.
UPKEEP_IN = (
    "icmp type destination-unreachable accept",
    "icmpv6 type { destination-unreachable, packet-too-big } accept",
    "udp sport 67 udp dport 68 accept",
    "udp sport 547 udp dport 546 accept",
)
UPKEEP_OUT = ("udp sport 68 udp dport 67 accept", "udp sport 546 udp dport 547 accept")


def _set(items: Iterable[object]) -> str:
    return f"{{ {', '.join(dict.fromkeys(map(str, items)))} }}"


def _ends(networks: Sequence[str], end: str) -> Iterator[str]:
    parsed: list[Any] = [ipaddress.ip_network(each) for each in networks]
    for version, family in ((4, "ip"), (6, "ip6")):
        if merged := list(ipaddress.collapse_addresses(each for each in parsed if each.version == version)):
            yield f"{family} {end} {_set(merged)}"


def _rules(passages: Iterable[Passage], end: str, port: str) -> Iterator[str]:
    for each in passages:
        protocols = "meta l4proto " + ("{ tcp, udp }" if each.has_udp else "tcp")
        ports = f" th {port} {_set(each.ports)}" if each.ports else ""
        for place in _ends(each.networks, end):
            if each.uids and (end, port) == ("daddr", "dport"):
                yield f"{place} {protocols}{ports} {OPENING} meta skuid != {_set(each.uids)} reject with tcp reset"
            yield f'{place} {protocols}{ports} accept comment "{each.purpose}"'


def _chain(hook: str, rules: Iterable[str]) -> str:
    lines = [f"type filter hook {hook} priority -10; policy drop;", *rules, "counter"]
    return f"  chain {hook} {{\n" + "".join(f"    {line}\n" for line in lines) + "  }\n"


def removal(families: Sequence[str] = FAMILIES) -> str:
    """A table is declared first, since deleting one that is absent is an error."""
    return "".join(f"table {family} {TABLE}\ndelete table {family} {TABLE}\n" for family in families)


def for_host(passages: Sequence[Passage]) -> str:
    inbound = [each for each in passages if each.is_inbound]
    outbound = [each for each in passages if each.is_outbound]
    arriving = [
        *("iif lo accept", NEIGHBOURS, *UPKEEP_IN),
        *_rules(inbound, "saddr", "dport"),
        f"{OPENING} counter drop",
        *_rules(outbound, "saddr", "sport"),
    ]
    leaving = [
        *("oif lo accept", NEIGHBOURS, *UPKEEP_OUT),
        *_rules(outbound, "daddr", "dport"),
        # So that a login which tries a server that is cut off does not wait for it.
        f"{OPENING} counter reject with tcp reset",
        *_rules(inbound, "daddr", "sport"),
    ]
    chains = _chain("input", arriving) + _chain("forward", []) + _chain("output", leaving)
    return f"{NOTICE}{removal()}table inet {TABLE} {{\n{chains}}}\ntable bridge {TABLE} {{\n{_chain('forward', [])}}}\n"


def for_container(host_addresses: Sequence[str]) -> str:
    """It may talk to the host alone, whose own rules then decide."""
    chains = [
        _chain(hook, [f"{side} lo accept", NEIGHBOURS, *(f"{each} accept" for each in _ends(host_addresses, end))])
        for hook, side, end in (("input", "iif", "saddr"), ("output", "oif", "daddr"))
    ]
    return f"{removal(['inet'])}table inet {TABLE} {{\n{''.join(chains)}}}\n"
