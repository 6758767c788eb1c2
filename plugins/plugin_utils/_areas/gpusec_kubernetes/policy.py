"""The GPU namespaces, checked against Kubernetes' own rules for names. Calico's selectors rely on that."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterator, Mapping
from typing import Any

from .network_policies import port_range

NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
WORD = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
LABEL = re.compile(rf"({NAME.pattern}(\.{NAME.pattern})*/)?{WORD}")
# Cilium's limit for one rule.
MOST_PORTS = 40


def _name_problems(where: str, names: list[str]) -> Iterator[str]:
    for name in names:
        if not NAME.fullmatch(name):
            yield f"{where} has the name {name[:80]!r}, which must be up to 63 small letters, digits and hyphens."
    if len(set(names)) < len(names):
        yield f"{where} has one name twice."


def _label_problems(where: str, labels: Mapping[Any, Any]) -> Iterator[str]:
    for name, value in labels.items():
        if not (isinstance(name, str) and isinstance(value, str)):
            yield f"{where}.labels has {str(name)[:80]!r}, whose name and value must be text. Put them in quotes."
        elif len(name) > 317 or not (LABEL.fullmatch(name) and re.fullmatch(f"({WORD})?", value)):
            yield f"{where}.labels has {name[:80]!r}: {value[:80]!r}, which is no label of Kubernetes."


def _peer_problems(where: str, peer: dict[str, Any]) -> Iterator[str]:
    if bool(peer["cidr"]) == bool(peer["namespace"]) or (peer["cidr"] and peer["labels"]):
        yield f"{where} needs either `cidr`, or `namespace` with any `labels`."
    try:
        peer["cidr"] = peer["cidr"] and str(ipaddress.ip_network(peer["cidr"].replace("%", " ")))
    except ValueError:
        yield f"{where}.cidr is {peer['cidr'][:80]!r}, which must be a network such as 10.1.0.0/16, with no host bits."
    yield from _name_problems(where, [peer["namespace"]] if peer["namespace"] else [])
    yield from _label_problems(where, peer["labels"])
    peer["ports"] = [each for port in peer["ports"] for each in str(port).split(",")]
    if len(peer["ports"]) > MOST_PORTS or not all(map(port_range, peer["ports"])):
        yield f"{where}.ports must be up to {MOST_PORTS} such as 443, 53/udp and 29500-29599."


def problems(policy: dict[str, Any]) -> Iterator[str]:
    namespaces, dns = policy.get("gpusec_kubernetes_namespaces", []), policy.get("gpusec_kubernetes_dns", [])
    yield from _name_problems("gpusec_kubernetes_namespaces", [each["name"] for each in namespaces])
    for index, peer in enumerate(dns):
        yield from _peer_problems(f"gpusec_kubernetes_dns[{index}]", peer)
    for index, namespace in enumerate(namespaces):
        where = f"gpusec_kubernetes_namespaces[{index}]"
        if namespace["name"] in ("kube-system", *(peer["namespace"] for peer in dns)):
            yield f"{where} is {namespace['name']}: closing it would stop the whole cluster's DNS."
        yield from _name_problems(f"{where}.jobs", [job["name"] for job in namespace["jobs"]])
        for number, job in enumerate(namespace["jobs"]):
            yield from _label_problems(f"{where}.jobs[{number}]", job["labels"])
            if not job["labels"]:
                yield f"{where}.jobs[{number}] needs `labels`. With none it would be every pod of the namespace."
        for side in ("allow_from", "allow_to"):
            for number, peer in enumerate(namespace[side]):
                yield from _peer_problems(f"{where}.{side}[{number}]", peer)
