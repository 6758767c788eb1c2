"""Asking Slurm and Kubernetes whether this node is drained, and what still runs on it."""

from __future__ import annotations

import json
import re
import socket
from typing import Any, NamedTuple

from .host import Host, Unreadable
from .processes import Process
from .text import some

# Of distributions whose kubelet is part of another program.
BUILT_IN_KUBECONFIGS = (
    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "/var/snap/microk8s/current/credentials/kubelet.config",
)
SLURM_UNSCHEDULABLE = {"DRAIN", "DRAINED", "DOWN"}
SLURM_OCCUPIED = {"ALLOCATED", "MIXED", "COMPLETING", "DRAINING"}
# The daemons that start jobs for schedulers which only the site's commands can ask.
OTHER_DAEMONS = {
    "pbs_mom": "PBS",
    "sbatchd": "LSF",
    "sge_execd": "Grid Engine",
    "condor_startd": "HTCondor",
}


def _option(process: Process, flag: str) -> str | None:
    arguments = process.arguments()
    for index, argument in enumerate(arguments):
        if argument == flag and index + 1 < len(arguments):
            return arguments[index + 1]
        if argument.startswith(flag + "=" if flag.startswith("--") else flag):
            return argument[len(flag) :].lstrip("=")
    return None


def _json(host: Host, argv: list[str]) -> Any:
    try:
        return json.loads(host.output(argv))
    except ValueError as error:
        raise Unreadable(f"{argv[0]} did not print JSON") from error


class SlurmNode(NamedTuple):
    name: str
    state: str
    reason: str
    slurmd_started: str | None

    @property
    def flags(self) -> set[str]:
        return set(re.findall(r"[A-Z_]+", self.state))


def slurm_command(host: Host, slurmd: Process | None, program: str, *arguments: str) -> list[str]:
    """The command line for one of Slurm's programs."""
    return [program, *arguments]


def _slurm_node(host: Host, name: str) -> SlurmNode:
    shown = host.output(["scontrol", "show", "node", name])
    state = re.search(r"(?:^|\s)State=(\S+)", shown)
    if not state:
        raise Unreadable(f"scontrol gave no state for {name}")
    # A reason's further lines are indented more, and its first ends with who gave it and when.
    reason = re.search(r"(?m)^ {3}Reason=(.*(?:\n {4,}\S.*)*)", shown)
    words = re.sub(r"(?m) \[[^\[\]]*@[^\[\]]*\]$", "", reason[1] if reason else "").split()
    started = re.search(r"\sSlurmdStartTime=(?!None)(\S+)", shown)
    return SlurmNode(name, state[1], " ".join(words), started[1] if started else None)


def slurm_nodes(host: Host, slurmd: Process | None) -> list[SlurmNode]:
    """The nodes that this host is to Slurm."""
    named = slurmd and _option(slurmd, "-N")
    short_name = socket.gethostname().partition(".")[0]
    names = [named] if named else host.output(["scontrol", "show", "aliases", short_name]).split() or [short_name]
    return [_slurm_node(host, name) for name in names]


def slurm_work(host: Host, slurmd: Process | None) -> str | None:
    """Why Slurm could still start or be running work here."""
    for node in slurm_nodes(host, slurmd):
        if node.flags & SLURM_OCCUPIED or not node.flags & SLURM_UNSCHEDULABLE:
            return f"Slurm node {node.name} is {node.state}, not drained and empty"
        # A node whose jobs are all suspended shows as idle.
        jobs = host.output(["squeue", "--all", "--noheader", "--format=%i", f"--nodelist={node.name}"]).split()
        if jobs:
            return f"Slurm node {node.name} still has job {some(jobs, 3)}"
    return None


def kubeconfig(host: Host, kubelet: Process | None) -> str | None:
    return (kubelet and _option(kubelet, "--kubeconfig")) or next(filter(host.exists, BUILT_IN_KUBECONFIGS), None)


def kubernetes_node(host: Host, kubelet: Process | None) -> str:
    named = kubelet and (_option(kubelet, "--hostname-override") or _option(kubelet, "--node-name"))
    config = kubeconfig(host, kubelet)
    if not named and config and host.which("kubectl"):
        # A cloud provider may have named the node. From Kubernetes 1.28 the kubelet's identity tells.
        asked = host.run(
            ["kubectl", "--kubeconfig", config, "auth", "whoami", "--output=jsonpath={.status.userInfo.username}"]
        )
        named = asked.stdout.strip().partition("system:node:")[2]
    return (named or socket.gethostname()).lower()


def kubernetes_work(host: Host, kubelet: Process) -> str | None:
    """Why Kubernetes could still start work here. The kubelet's own identity may read its node."""
    config = kubeconfig(host, kubelet)
    if not config:
        raise Unreadable("the kubelet names no kubeconfig, so its node cannot be looked up")
    node = kubernetes_node(host, kubelet)
    described = _json(host, ["kubectl", "--kubeconfig", config, "get", "node", node, "--output=json"])
    return None if described.get("spec", {}).get("unschedulable") else f"Kubernetes node {node} is not cordoned"


def pod_containers(host: Host) -> dict[str, list[str]]:
    """For the id of each pod's container and sandbox, the names that gpusec_busy_ignore may match."""
    names = {}
    for pod in _json(host, ["crictl", "pods", "--output=json"]).get("items", []):
        names[pod["id"]] = [pod["metadata"]["name"]]
        # Only the DaemonSet controller sets this label.
        if "pod-template-generation" in pod.get("labels", {}):
            names[pod["id"]].append("kind:DaemonSet")
    for container in _json(host, ["crictl", "ps", "--output=json"]).get("containers", []):
        names[container["id"]] = names.get(container["podSandboxId"], [])
    return names
