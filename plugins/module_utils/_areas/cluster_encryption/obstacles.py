"""What would make the mesh cut traffic off on this host."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ..._core import systemd
from ..._core.host import Host
from ..._core.processes import KUBELETS, find_daemon, list_processes
from ..._core.sockets import listening_sockets
from ..._core.text import is_within, matches, some
from . import routing
from .addresses import Addresses
from .state import INTERFACES


def _named_by_other_firewalls(host: Host, interfaces: set[str]) -> list[str]:
    """Traffic from a peer will arrive on the tunnel's interface, where a rule for the real one no longer lets it in."""
    tables = re.split(r"(?m)^(?=table )", host.output(["nft", "--terse", "list", "ruleset"]))
    found = []
    for table in (each for each in tables if not each.startswith("table inet gpusec")):
        matched = re.findall(r'\biif(?:name)? (?:vmap )?("[^"]*"|\{[^}]*\})', table)
        patterns = re.findall(r'"([^"]*)"', " ".join(matched))
        if not all(matches(name, patterns) for name in INTERFACES):
            found += [f"{name} in {table.partition(' {')[0]}" for name in sorted(interfaces) if matches(name, patterns)]
    return found


def to_addresses(found: Addresses, settings: dict[str, Any]) -> Iterator[str]:
    fixed, networks = found.outside(settings["clear_networks"]), settings["networks"]
    if not any(is_within(each, networks[:1]) for each in fixed):
        yield f"The host has no address in {networks[0]}, the first of cluster_encryption_networks, which carries the tunnel."
    if stray := [each for each in fixed if not is_within(each, networks)]:
        yield (
            f"A job could send in the clear from {some(stray)}. Add the network to cluster_encryption_networks, or "
            "accept that with cluster_encryption_clear_networks."
        )


def to_starting(host: Host, found: Addresses, settings: dict[str, Any]) -> Iterator[str]:
    if not systemd.is_running(host):
        yield "systemd is not running, and an image must not hold a node's key."
    processes = list_processes(host)
    if any(find_daemon(processes, name) for name in KUBELETS):
        yield "The host is a Kubernetes node, whose pods the mesh would cut off. Turn on the network plugin's own encryption."
    ports = {each.port for each in listening_sockets(host) if each.protocol == "udp"}
    if taken := ports & {settings["port"], settings["port"] + 1}:
        yield f"UDP port {min(taken)} is in use. Set cluster_encryption_port to the first of two that are free."
    interfaces = {each.interface for each in found.own if is_within(each.text, settings["networks"])}
    if named := host.which("nft") and _named_by_other_firewalls(host, interfaces):
        yield (
            f"Another firewall has rules for what arrives on {some(named)}. Give {' and '.join(INTERFACES)} the same "
            "rules, or the same zone."
        )
    # Raises if the site's own rules leave no room.
    for family in routing.versions(host):
        routing.first_priority(host, family)
