"""The rules that the host fills into the role's templates."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..._core.enforcement import Enforcement
from .passages import Passage
from .tables import FAMILIES, RULES, TABLE

OPENING = "tcp flags & (syn | ack) == syn"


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


def _lines(rules: Iterable[str]) -> str:
    return "".join(f"    {rule}\n" for rule in rules)


def removal(families: Sequence[str] = FAMILIES) -> str:
    """A table is declared first, since deleting one that is absent is an error."""
    return "".join(f"table {family} {TABLE}\ndelete table {family} {TABLE}\n" for family in families)


def for_host(run: Enforcement, passages: Sequence[Passage]) -> str:
    inbound = [each for each in passages if each.is_inbound]
    outbound = [each for each in passages if each.is_outbound]
    return run.text(
        RULES,
        from_clients=_lines(_rules(inbound, "saddr", "dport")),
        from_servers=_lines(_rules(outbound, "saddr", "sport")),
        to_servers=_lines(_rules(outbound, "daddr", "dport")),
        to_clients=_lines(_rules(inbound, "daddr", "sport")),
    )


def for_container(run: Enforcement, host_addresses: Sequence[str]) -> str:
    arriving, leaving = (_lines(f"{each} accept" for each in _ends(host_addresses, end)) for end in ("saddr", "daddr"))
    return run.text("container.nft.j2", from_host=arriving, to_host=leaving)
