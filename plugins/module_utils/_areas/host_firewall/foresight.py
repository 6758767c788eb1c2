"""What a plan would cut that the proof of a login cannot show."""

from __future__ import annotations

import contextlib
import functools
import ipaddress
import re
import socket
from collections.abc import Iterator
from typing import Any

from ..._core import systemd
from ..._core.docker.daemon import Daemon
from ..._core.host import Host, Unreadable
from ..._core.parallel import failure, side_by_side
from ..._core.processes import KUBELETS, list_processes
from ..._core.sockets import Socket, tcp_sockets
from ..._core.ssh.admission import first_address
from ..._core.ssh.daemon import STRANGER, Sshd
from ..._core.text import is_within, some
from .evidence import Plan
from .plan import admits, is_inside, lets_out

RESOLVER_FILES = ("/etc/resolv.conf", "/run/systemd/resolve/resolv.conf")
OTHER_FIREWALLS = ("firewalld.service", "ufw.service")
LOOK_UP_SECONDS = 10
# Kerberos, LDAP, and Active Directory's global catalogue.
DIRECTORY_PORTS = (88, 389, 636, 3268, 3269)


def is_reached_inside(host: Host, plan: Plan, address: str) -> bool:
    """Whether the route to it stays on the host, or takes an interface that the plan lets through."""
    route = host.run(["ip", "-o", "route", "get", address]).stdout if host.which("ip") else ""
    device = re.search(r" dev (\S+)", route)
    return bool(device and (device[1] == "lo" or is_inside(plan, device[1])))


def shut_out_of_ssh(host: Host, plan: Plan, break_glass_sources: list[str], login_port: int | None) -> str | None:
    """Who could reach none of sshd's ports. Ansible's own login may come from the cluster, which reaches any."""
    sshd = Sshd(host)
    if not sshd.is_present():
        return None
    ports = [login_port] if login_port else []
    with contextlib.suppress(Unreadable):
        ports += map(
            int, re.findall(r"(?m):(\d+)\b(?: rdomain.*)?$", sshd.settings(STRANGER, "127.0.0.1")["listenaddress"])
        )
    named = [*plan["admin"], *plan["cluster"], *(network for rule in plan["inbound"] for network in rule["networks"])]
    for who, networks in (
        ("the admin networks", plan["admin"]),
        ("the break-glass account's sources", break_glass_sources),
    ):
        # A rule may admit only a part of a network.
        addresses = [each for each in map(first_address, [*networks, *named]) if is_within(each, networks)]
        is_admitted = any(admits(plan, address, port) for address in addresses for port in ports)
        if (
            ports
            and addresses
            and not is_admitted
            and not any(is_reached_inside(host, plan, each) for each in addresses)
        ):
            return f"{who} ({some(networks)}) from sshd's port {ports[0]}"
    return None


def _cut(plan: Plan, sockets: list[Socket], published: list[tuple[int, int]] | None = None) -> dict[str, str]:
    """By peer. A container's sockets come with what is `published`: pairs of its own port and the host's."""
    served = {each.port for each in sockets if each.is_listening}
    cut: dict[str, str] = {}
    for each in (each for each in sockets if each.peer_port):
        peer = str(getattr(ipaddress.ip_address(each.peer), "ipv4_mapped", None) or each.peer)
        if each.port in served:
            ports = [each.port] if published is None else [outer for inner, outer in published if inner == each.port]
            if closed := [port for port in ports if not admits(plan, peer, port)]:
                cut[peer] = f"{peer} to port {closed[0]}"
        elif not lets_out(plan, peer, each.peer_port):
            cut[peer] = f"to {peer} port {each.peer_port}"
    return cut


def _cut_in_containers(host: Host, plan: Plan) -> dict[str, str]:
    daemon, cut = Daemon(host), {}
    running = daemon.api.get("/containers/json") if daemon.process else []
    members = {each.container(): each.pid for each in reversed(daemon.processes)} if running else {}
    for container in (each for each in running if each["Id"] in members):
        ports = [each for each in container.get("Ports") or () if each.get("PublicPort") and each["Type"] == "tcp"]
        published = [(each["PrivatePort"], each["PublicPort"]) for each in ports]
        cut.update(_cut(plan, tcp_sockets(host, members[container["Id"]]), published))
    return cut


def _cut_peers(host: Host, plan: Plan) -> Iterator[str]:
    cut = _cut(plan, tcp_sockets(host))
    try:
        cut.update(_cut_in_containers(host, plan))
    except Unreadable as error:
        yield f"the connections of Docker's containers could not be read: {error}"
    outside = [cut[peer] for peer in sorted(cut)[:100] if not is_reached_inside(host, plan, peer)]
    if outside:
        yield f"these recent connections could not be made again: {some(outside, 8)}"


def _addresses(name: str) -> list[str]:
    return sorted({str(each[4][0]) for each in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)})


def unreachable(host: Host, plan: Plan, servers: list[dict[str, Any]]) -> list[str]:
    """Those of the `servers`, each a `what`, `name` and `port`, that the outbound limit would cut off."""
    if plan["outbound"] is None:
        return []
    readers = {each["name"]: functools.partial(_addresses, each["name"]) for each in servers}
    found = side_by_side(readers, LOOK_UP_SECONDS)
    return [
        f"{each['what']} {each['name']} port {each['port']}"
        for each in servers
        if not failure(found[each["name"]])
        and not any(
            lets_out(plan, address, each["port"], each.get("protocol", "tcp")) or is_reached_inside(host, plan, address)
            for address in found[each["name"]]
        )
    ]


def directory_servers(host: Host) -> list[dict[str, Any]]:
    """Those in use. An open connection outlives the change, so logins would fail only later."""
    peers = {(each.peer, each.peer_port) for each in tcp_sockets(host) if each.peer_port in DIRECTORY_PORTS}
    return [{"what": "the directory server", "name": peer, "port": port} for peer, port in sorted(peers)]


def _resolvers(host: Host) -> list[dict[str, Any]]:
    """Those beyond loopback."""
    named = r"(?m)^nameserver\s+(?!127\.|::1\s*$)(\S+)"
    names = {name for path in RESOLVER_FILES for name in re.findall(named, host.read(path) or "")}
    return [{"what": "name server", "name": name, "port": 53, "protocol": "udp"} for name in sorted(names)]


def _needs_dns(host: Host, name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name.lower() not in re.sub("#.*", "", host.read("/etc/hosts") or "").lower().split()
    return False


def lost_servers(host: Host, plan: Plan, servers: list[dict[str, Any]]) -> list[str]:
    """The `servers` that are cut off, or else the name servers, if all of those are and one of ours needs them."""
    if cut := unreachable(host, plan, servers):
        return cut
    by_name = next((each for each in servers if _needs_dns(host, each["name"])), None)
    resolvers = _resolvers(host)
    if by_name and len(cut := unreachable(host, plan, resolvers)) == len(resolvers):
        return [f"{each} (needed to find {by_name['what']} {by_name['name']})" for each in cut]
    return []


def warnings(host: Host, plan: Plan) -> Iterator[str]:
    yield from _cut_peers(host, plan)
    if cut := unreachable(host, plan, _resolvers(host)):
        yield f"host_firewall_outbound leaves out {some(cut)}"
    if any(each.name in KUBELETS for each in list_processes(host)):
        yield "a kubelet runs here: the control plane's and the pods' networks must be among the cluster's"
    for unit in OTHER_FIREWALLS:
        if systemd.is_active(host, unit):
            yield f"{unit} is active, and a packet must pass its rules as well as these"
