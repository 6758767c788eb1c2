"""Checks for the mesh between nodes."""

from __future__ import annotations

from ....module_utils._areas.cluster_encryption import evidence
from ....module_utils._areas.host_firewall.evidence import Rdma
from ....module_utils._core.text import is_within, some
from ..._judge.base import (
    PHYSICAL,
    NotApplicable,
    NotExamined,
    Policy,
    Verdict,
    check,
    failed,
    none_of,
    or_unknown,
    worst,
)

HOSTS = "cluster_encryption_hosts"
IN_TRANSIT = ("NIST SC-8", "NIST SC-8(1)", "HIPAA 164.312(e)(1)", "HIPAA 164.312(e)(2)(ii)", "GDPR 32(1)(a)")
SSH = "22"


class Evidence(evidence.Evidence):
    rdma: Rdma


def _is_member(policy: Policy) -> bool:
    return bool(policy[HOSTS]) and not policy["cluster_encryption_remove"]


def _standing(probes: Evidence, policy: Policy) -> evidence.Standing | None:
    found = probes["mesh"]["standing"]
    if not found and not _is_member(policy):
        raise NotApplicable(f"the host is not in {HOSTS}")
    return found


@check(
    "mesh.in_force",
    "Traffic with every other node goes through the tunnel",
    "high",
    PHYSICAL,
    expected="The host is linked to each of cluster_encryption_hosts, and its tunnels, routes and firewall are as the role set them.",
    why="Weights, gradients and training data otherwise cross the network in the clear.",
    remedy="Run harden on all of cluster_encryption_hosts together, and let the two UDP ports from cluster_encryption_port through.",
    controls=IN_TRANSIT,
    enforced_by=HOSTS,
)
def in_force(probes: Evidence, policy: Policy) -> Verdict:
    if not (found := _standing(probes, policy)):
        return failed("the mesh is off, so all traffic with other nodes is in the clear")
    if not _is_member(policy):
        return failed(f"the mesh is on, though the host is not to be in {HOSTS}")
    unlinked = sorted({*policy[HOSTS]} - {found["name"], *found["linked"]})
    faults = [f"traffic with {some(unlinked)} is in the clear"] * bool(unlinked)
    faults += [f"{some(found['cut_off'])} missed two keys, and is cut off"] * bool(found["cut_off"])
    missed = [
        each for each in found["clear_addresses"] if not is_within(each, policy["cluster_encryption_clear_networks"])
    ]
    faults += [f"{some(missed)} is not covered by the tunnel"] * bool(missed)
    faults += ["gpusec-mesh.service is not running"] * (not found["is_running"])
    faults += ["gpusec-mesh.service does not start at boot"] * (not found["starts_at_boot"])
    good = f"the host is linked to {some(found['linked']) or 'no other node, since it is the only one'}"
    kernel = or_unknown(lambda: none_of([f"{part} is not as it was set" for part in found["stale_parts"]], good))
    return worst([none_of(faults, good), kernel], "")


@check(
    "mesh.clear_traffic",
    "Nothing but SSH passes the tunnel by",
    "medium",
    PHYSICAL,
    expected="A node of the mesh has no active RDMA port, no address outside the tunnel, and no clear port but SSH's.",
    why="RDMA never enters the kernel's network stack, and NCCL, RCCL and MPI prefer it wherever they find it.",
    remedy=(
        "Where jobs can bear the cost, take the RDMA ports down. Otherwise keep the fabric apart, and record that in a "
        "waiver. Move networks from cluster_encryption_clear_networks to cluster_encryption_networks."
    ),
    controls=IN_TRANSIT,
)
def clear_traffic(probes: Evidence, policy: Policy) -> Verdict:
    if not (found := _standing(probes, policy)):
        raise NotExamined("the mesh is off, which mesh.in_force reports")
    ports = [each for each in found["clear_ports"] if each != SSH]
    clear = {
        "RDMA on": probes["rdma"]["active"],
        "TCP port": ports,
        "traffic of the address": [*found["clear_addresses"], *found["floating_addresses"]],
    }
    return none_of(
        [f"{kind} {some(each, 8)} is in the clear" for kind, each in clear.items() if each],
        "between linked nodes only SSH is outside the tunnel, and traffic with any other host is not covered",
    )


@check(
    "mesh.key_age",
    "The mesh's key is rotated",
    "low",
    PHYSICAL,
    expected="The host's key is younger than cluster_encryption_key_days, and no peer still uses the one before it.",
    why="Whoever has copied a node's key can pose as that node for as long as its peers accept the key.",
    remedy="Run harden on all of cluster_encryption_hosts together.",
    controls=("NIST SC-12", "GDPR 32(1)(a)"),
    enforced_by=HOSTS,
)
def key_age(probes: Evidence, policy: Policy) -> Verdict:
    if not (found := _standing(probes, policy)):
        raise NotExamined("the mesh is off, which mesh.in_force reports")
    age = f"the key is {int(found['key_days'])} days old"
    faults = [age] * (found["key_days"] > policy["cluster_encryption_key_days"])
    return none_of(faults + [f"{name} still uses the key before it" for name in found["on_old_key"]], age)
