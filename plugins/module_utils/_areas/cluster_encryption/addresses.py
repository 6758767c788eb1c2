"""The host's own addresses."""

from __future__ import annotations

import ipaddress
import json
import re
from typing import NamedTuple

from ..._core.host import Host
from ..._core.text import is_within
from .state import INTERFACES

# What is behind one of these leaves the host under the host's own address.
CONTAINER_BRIDGE = re.compile(r"docker0|docker_gwbridge|br-[0-9a-f]{12}|(cni-)?podman\d+|(vir|lxc|lxd|incus)br\d+")


class Address(NamedTuple):
    text: str
    network: str
    interface: str
    mtu: int
    # fixed, link-local, or floating: a service's address that may move to another host, or IPv6's temporary one.
    kind: str


class Addresses(NamedTuple):
    own: list[Address]
    container_bridges: list[str]
    # Those of the mesh's interfaces that exist, each with its MTU and whether it is up.
    tunnels: dict[str, tuple[int, bool]]

    def of_kind(self, kind: str) -> list[str]:
        return [each.text for each in self.own if each.kind == kind]

    def outside(self, networks: list[str]) -> list[str]:
        return [each for each in self.of_kind("fixed") if not is_within(each, networks)]


def version(address: str) -> int:
    return 6 if ":" in address else 4


def read(host: Host) -> Addresses:
    own, bridges, tunnels = [], [], {}
    for link in json.loads(host.output(["ip", "-json", "address", "show"])):
        name = link["ifname"]
        if name in INTERFACES:
            tunnels[name] = link["mtu"], "UP" in link["flags"]
        if CONTAINER_BRIDGE.fullmatch(name):
            bridges.append(name)
        if name in (*bridges, *INTERFACES) or CONTAINER_BRIDGE.fullmatch(link.get("master", "")):
            continue
        listed = [(each, ipaddress.ip_interface(f"{each['local']}/{each['prefixlen']}")) for each in link["addr_info"]]
        subnets = {found.version for _each, found in listed if _is_subnet(found)}
        for each, found in listed:
            # A lease of DHCPv6 has no prefix either, but it has an end.
            is_extra = found.version in subnets and found.network.num_addresses == 1 and not each.get("dynamic")
            is_floating = is_extra or each.get("secondary") or each.get("temporary")
            kind = "link-local" if found.is_link_local else "floating" if is_floating else "fixed"
            if not found.is_loopback:
                own.append(Address(str(found.ip), str(found.network), name, link["mtu"], kind))
    return Addresses(own, bridges, tunnels)


def _is_subnet(address: ipaddress.IPv4Interface | ipaddress.IPv6Interface) -> bool:
    return address.network.num_addresses > 1 and not address.is_link_local and not address.is_loopback
