"""Default-deny policies for GPU namespaces, as Kubernetes, Calico and Cilium each write them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import yaml

NOTICE = "# Written by gpusec.hardening.network_policies. Change gpusec_kubernetes_namespaces instead.\n"
LABELS = {"app.kubernetes.io/managed-by": "gpusec"}


class Peer(NamedTuple):
    """A network, or pods. With no namespace they are in the policy's own."""

    cidr: str = ""
    namespace: str = ""
    labels: Mapping[str, str] = {}
    # Each is a protocol, a first port and a last. With none, everything is allowed.
    ports: tuple[tuple[str, int, int], ...] = ()


class Rules(NamedTuple):
    """The pods with these labels may talk with these peers, and no others."""

    name: str
    namespace: str
    labels: Mapping[str, str]
    ingress: list[Peer]
    egress: list[Peer]


def port_range(text: str) -> tuple[str, int, int] | None:
    """From 443, 53/udp or 29500-29599/tcp."""
    match = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?(?:/(TCP|UDP))?", text.strip().upper())
    if not match or not 0 < int(match[1]) <= int(match[2] or match[1]) < 65536:
        return None
    return match[3] or "TCP", int(match[1]), int(match[2] or match[1])


def _peer(given: Mapping[str, Any]) -> Peer:
    return Peer(
        given["cidr"], given["namespace"], given["labels"], tuple(filter(None, map(port_range, given["ports"])))
    )


def _rules(policy: Mapping[str, Any]) -> Iterator[Rules]:
    """Each object is whole in itself and the jobs' come first, so no allowed traffic stops while they are applied."""
    dns = [_peer(each) for each in policy["gpusec_kubernetes_dns"]]
    for namespace in policy["gpusec_kubernetes_namespaces"]:
        name, jobs = namespace["name"], namespace["jobs"]
        ingress, egress = [*map(_peer, namespace["allow_from"])], [*dns, *map(_peer, namespace["allow_to"])]
        for job in jobs:
            own = Peer(labels=job["labels"])
            yield Rules(f"gpusec-job-{job['name']}", name, job["labels"], [own, *ingress], [own, *egress])
        # None of the three can say "the same value of a label", so where no job is named the namespace is the job.
        everyone = [] if jobs else [Peer()]
        yield Rules("gpusec-default-deny", name, {}, [*everyone, *ingress], [*everyone, *egress])


def _matching(labels: Mapping[str, str]) -> dict[str, Any]:
    return {"matchLabels": labels} if labels else {}


def _kubernetes(rules: Rules) -> dict[str, Any]:
    def rule(peer: Peer, direction: str) -> dict[str, Any]:
        # One entry with both selectors means both. Two entries would mean either.
        who = {"ipBlock": {"cidr": peer.cidr}} if peer.cidr else {"podSelector": _matching(peer.labels)}
        if peer.namespace:
            who["namespaceSelector"] = _matching({"kubernetes.io/metadata.name": peer.namespace})
        ports = [
            {"protocol": protocol, "port": first, **({"endPort": last} if last > first else {})}
            for protocol, first, last in peer.ports
        ]
        return {direction: [who], **({"ports": ports} if ports else {})}

    return {
        "podSelector": _matching(rules.labels),
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [rule(peer, "from") for peer in rules.ingress],
        "egress": [rule(peer, "to") for peer in rules.egress],
    }


def _calico(rules: Rules) -> dict[str, Any]:
    def selector(labels: Mapping[str, str]) -> str:
        return " && ".join(f"{name} == '{value}'" for name, value in labels.items()) or "all()"

    def allowed(peer: Peer, side: str) -> Iterator[dict[str, Any]]:
        who: dict[str, Any] = {"nets": [peer.cidr]} if peer.cidr else {"selector": selector(peer.labels)}
        if peer.namespace:
            who["namespaceSelector"] = selector({"projectcalico.org/name": peer.namespace})
        if not peer.ports:
            yield {"action": "Allow", side: who}
        # A rule has one protocol, and its ports are the destination's in either direction.
        for protocol in dict.fromkeys(each[0] for each in peer.ports):
            ports = [
                first if first == last else f"{first}:{last}" for kind, first, last in peer.ports if kind == protocol
            ]
            rule: dict[str, Any] = {"action": "Allow", "protocol": protocol, side: who}
            yield {**rule, "destination": {**rule.get("destination", {}), "ports": ports}}

    # No Deny rule: what no policy allows is dropped, and one here would override the jobs' and the site's own.
    return {
        "selector": selector(rules.labels),
        "types": ["Ingress", "Egress"],
        "ingress": [rule for peer in rules.ingress for rule in allowed(peer, "source")],
        "egress": [rule for peer in rules.egress for rule in allowed(peer, "destination")],
    }


def _cilium(rules: Rules) -> dict[str, Any]:
    def rule(peer: Peer, direction: str) -> dict[str, Any]:
        labels = {"k8s:io.kubernetes.pod.namespace": peer.namespace or rules.namespace, **peer.labels}
        who = {f"{direction}CIDR": [peer.cidr]} if peer.cidr else {f"{direction}Endpoints": [_matching(labels)]}
        ports = [
            {"protocol": protocol, "port": str(first), **({"endPort": last} if last > first else {})}
            for protocol, first, last in peer.ports
        ]
        return {**who, **({"toPorts": [{"ports": ports}]} if ports else {})}

    # A direction with no rule is left open. One empty rule closes it.
    return {
        "endpointSelector": _matching(rules.labels),
        "ingress": [rule(peer, "from") for peer in rules.ingress] or [{}],
        "egress": [rule(peer, "to") for peer in rules.egress] or [{}],
    }


KINDS: dict[str, tuple[str, str, Callable[[Rules], dict[str, Any]]]] = {
    "kubernetes": ("networking.k8s.io/v1", "NetworkPolicy", _kubernetes),
    "calico": ("projectcalico.org/v3", "NetworkPolicy", _calico),
    "cilium": ("cilium.io/v2", "CiliumNetworkPolicy", _cilium),
}


class _Dumper(yaml.SafeDumper):
    """Quotes what kubectl would take for a boolean or a number although PyYAML would not, such as y and 1e3."""


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, None if re.fullmatch(r"[A-Za-z][\w./-]+", text) else '"'
    ),
)


def render(policy: Mapping[str, Any], kind: str) -> str:
    version, name, specify = KINDS[kind]
    objects = [
        {
            "apiVersion": version,
            "kind": name,
            "metadata": {"name": rules.name, "namespace": rules.namespace, "labels": LABELS},
            "spec": specify(rules),
        }
        for rules in _rules(policy)
    ]
    # Through JSON, which leaves plain types and no shared part.
    return NOTICE + yaml.dump_all(json.loads(json.dumps(objects)), Dumper=_Dumper, sort_keys=False, explicit_start=True)
