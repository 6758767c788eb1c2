"""Sending what goes to a linked node into the tunnel, under the addresses that it had anyway.

The rules name each protocol. A look-up with none is ARP's check of a sender, or RDMA's search for its adapter, and both have
to find the real interface.
"""

from __future__ import annotations

import ipaddress
import itertools
import json
from collections.abc import Iterator
from typing import Any

from ..._core.host import Host, Unreadable
from . import links
from .addresses import version
from .parts import Part
from .state import INTERFACES, Key

TABLES = (51820, 51821)
TCP, UDP = 6, 17
# Then ICMP, IPIP, IPv6 in IP, GRE, ESP, ICMPv6, VRRP and SCTP. The firewall drops any other.
PROTOCOLS = (TCP, UDP, 1, 4, 41, 47, 50, 58, 112, 132)
HIGHEST_PRIORITY, STEPS = 5000, 5
PRIORITIES = STEPS * len(INTERFACES)
# The kernel's own rules. systemd-networkd leaves a rule alone only if it too is marked as the kernel's.
BUILT_IN, MARK = (0, 32766, 32767), "protocol kernel"


def versions(host: Host) -> list[int]:
    return [4, 6] if host.exists("/proc/net/if_inet6") else [4]


def _rules(host: Host, family: int) -> tuple[list[dict[str, Any]], list[int]]:
    """Ours, and the priorities of the site's."""
    listed = json.loads(host.output(["ip", f"-{family}", "-json", "-details", "rule", "show"]))
    added = [rule for rule in listed if rule["priority"] not in BUILT_IN]
    ours = [rule for rule in added if rule.get("protocol") == "kernel" and "l3mdev" not in rule]
    return ours, [rule["priority"] for rule in added if rule not in ours]


def first_priority(host: Host, family: int) -> int:
    """Before all of the site's rules, and clear of the rules that ours replace."""
    ours, others = _rules(host, family)
    taken, top = {rule["priority"] for rule in ours}, min([HIGHEST_PRIORITY, *others])
    for first in range(top - PRIORITIES, 0, -PRIORITIES):
        if taken.isdisjoint(range(first, first + PRIORITIES)):
            return first
    raise Unreadable(f"a routing rule has priority {top}, which leaves the mesh no room before it. Give it 100 or more")


class Rules(Part):
    name = "the routing rules"

    def _block(self, key: Key, family: int, first: int) -> list[str]:
        """In an order in which the rules so far do no harm."""
        spare, choose, skip, look_up, end = range(first, first + STEPS)
        foreign = [each.text for each in self.addresses.own if each.text not in key["card"]["addresses"]]
        spared = [
            *(f"ipproto {UDP} dport {port}" for port in self.tunnel_ports()),
            *(
                f"ipproto {TCP} {side} {ports}"
                for ports in self.mesh.plan["clear_ports"]
                for side in ("sport", "dport")
            ),
            # The peer would not take these from the tunnel.
            *(f"from {address}" for address in sorted({*foreign}) if version(address) == family),
        ]
        return [
            f"{end} nop",
            f"{skip} goto {end}",
            *(f"{spare} {match} goto {end}" for match in spared),
            *(f"{look_up} ipproto {protocol} lookup {TABLES[key['slot']]}" for protocol in PROTOCOLS),
            *(f"{choose} iif {name} goto {look_up}" for name in ("lo", *self.addresses.container_bridges)),
        ]

    def _blocks(self, family: int, first: int) -> list[str]:
        return [rule for key in self.mesh.keys for rule in self._block(key, family, first + STEPS * key["slot"])]

    def wanted(self) -> object:
        return [self._blocks(family, 0) for family in versions(self.host)]

    def listing(self) -> object:
        return [_rules(self.host, family) for family in versions(self.host)]

    def apply(self) -> None:
        for family in versions(self.host):
            # Those that choose go first, or what the others spare would be in the tunnel for a moment.
            old = [
                rule["priority"] for rule in sorted(_rules(self.host, family)[0], key=lambda rule: "iif" not in rule)
            ]
            new = self._blocks(family, first_priority(self.host, family)) if self.mesh.keys else []
            changes = [*(f"add priority {rule}" for rule in new), *(f"delete priority {each}" for each in old)]
            self.feed(["ip", f"-{family}", "-batch", "-"], [f"rule {each} {MARK}" for each in changes])


class Routes(Part):
    name = "the routes"

    def _ways(self, key: Key) -> Iterator[tuple[str, str]]:
        """Each peer's address, with ours on the same network, or else our first of its IP version. At boot there is none yet."""
        held = {each.text: ipaddress.ip_network(each.network) for each in self.addresses.own}
        own = {each: held[each] for each in key["card"]["addresses"] if each in held}
        for _name, link in sorted(links.users_of(self.mesh, key).items()):
            for peer in map(ipaddress.ip_address, link["card"]["addresses"]):
                usable = [each for each, network in own.items() if network.version == peer.version]
                if usable:
                    yield str(peer), next((each for each in usable if peer in own[each]), usable[0])

    def wanted(self) -> dict[str, str]:
        return {
            f"{peer} table {TABLES[key['slot']]}": f"dev {INTERFACES[key['slot']]} src {source}"
            for key in self.mesh.keys
            for peer, source in self._ways(key)
        }

    def listing(self) -> dict[str, Any]:
        found = {}
        for family, table in itertools.product(versions(self.host), TABLES):
            # It fails for a table that has never had a route.
            done = self.host.run(["ip", f"-{family}", "-json", "route", "show", "table", str(table)])
            found.update(
                {f"{each['dst']} table {table}": each for each in json.loads("[]" if done.status else done.stdout)}
            )
        return found

    def apply(self) -> None:
        wanted = self.wanted()
        lines = [f"route replace {route} {way}" for route, way in wanted.items()]
        lines += [f"route delete {route}" for route in self.listing() if route not in wanted]
        # An open IPv6 connection keeps its route from another table until an address is deleted. This one is for discarding.
        if any(version(route) == 6 for route in wanted):
            lines += [f"address {verb} 100::1/128 dev lo" for verb in ("replace", "delete")]
        self.feed(["ip", "-force", "-batch", "-"], lines)
