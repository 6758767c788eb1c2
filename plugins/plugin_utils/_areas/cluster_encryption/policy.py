"""The variables of cluster_encryption. What passes here is safe to put in a rule."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator
from typing import Any

from ....module_utils._areas.cluster_encryption.state import INTERFACES
from ....module_utils._core.networks import covers
from ....module_utils._core.ports import LAST_PORT
from ....module_utils._core.text import matches
from ..._policy.networks import network_problems, port_problems
from ..._policy.values import out_of_range

ROLE = "cluster_encryption"
HOSTS, NETWORKS = f"{ROLE}_hosts", f"{ROLE}_networks"
OPT_IN = {"encrypt the traffic between nodes": ((HOSTS,), f"set {HOSTS}")}


def _is_let_in(policy: dict[str, Any]) -> bool:
    """A peer's traffic arrives on the tunnel's interface, so trusting the real one does not let it through host_firewall."""
    cluster, trusted = (policy.get(f"host_firewall_{name}", []) for name in ("cluster_networks", "trusted_interfaces"))
    if not cluster or policy.get("host_firewall_remove") or all(matches(name, trusted) for name in INTERFACES):
        return True
    try:
        return covers([str(ipaddress.ip_network(each)) for each in cluster], policy[NETWORKS])
    except ValueError:
        # The firewall's own rules report that.
        return True


def problems(policy: dict[str, Any]) -> Iterator[str]:
    wrong = [each for name in (NETWORKS, f"{ROLE}_clear_networks") for each in network_problems(policy, name, name)]
    yield from wrong
    if f"{ROLE}_clear_ports" in policy:
        yield from port_problems(policy, f"{ROLE}_clear_ports", f"{ROLE}_clear_ports", is_required=True)
    yield from out_of_range(policy, {f"{ROLE}_port": (1, LAST_PORT - 1), f"{ROLE}_key_days": (1, 3650)})
    if wrong or not policy.get(HOSTS) or NETWORKS not in policy:
        return
    if not policy[NETWORKS]:
        yield f"{HOSTS} needs {NETWORKS}: the networks on which the nodes have addresses."
    elif not _is_let_in(policy):
        yield f"host_firewall would drop what comes out of the tunnel. Add {NETWORKS} to host_firewall_cluster_networks."


def narrow_to_host(policy: dict[str, Any], host: str | None) -> None:
    """A host that is not listed is to have no mesh."""
    if host and policy.get(HOSTS) and host not in policy[HOSTS]:
        policy[f"{ROLE}_remove"] = True
