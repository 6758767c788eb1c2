"""Telling schedulers and their jobs, and asking Slurm and Kubernetes whether this node is drained."""

from __future__ import annotations

import contextlib
import json
import posixpath
import re
import socket
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import systemd
from .host import Host, Unreadable
from .processes import Process
from .text import pairs, some

# Of distributions whose kubelet is part of another program.
BUILT_IN_KUBECONFIGS = (
    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "/var/snap/microk8s/current/credentials/kubelet.config",
)
# They may stand in one word before an option that has a value.
SLURMD_SWITCHES = "-[bcDMsvZ]*"
SLURM_UNSCHEDULABLE = {"DRAIN", "DRAINED", "DOWN"}
SLURM_OCCUPIED = {"ALLOCATED", "MIXED", "COMPLETING", "DRAINING"}
# The daemons that start jobs for schedulers which only the site's commands can ask.
OTHER_DAEMONS = {
    "pbs_mom": "PBS",
    "sbatchd": "LSF",
    "sge_execd": "Grid Engine",
    "condor_startd": "HTCondor",
    "flux-broker": "Flux",
    "nomad": "Nomad",
    "mesos-agent": "Mesos",
    "determined-agen": "Determined",
}
# Each stays with one job, also once its scheduler's daemon has stopped.
SHEPHERDS = ("slurmstepd", "sge_shepherd", "condor_starter")
# Those that have no such process leave their jobs in the daemon's own service.
OTHER_SERVICES = re.compile(
    r"(pbs(_mom)?|torque-mom|lsfd?(-\w+)?|sgeexecd.*|gridengine-exec|condor|flux|nomad)\.service"
)
JOB_GROUP = re.compile(
    r"/system\.slice/([\w.-]+_)?slurmstepd\.scope/(?!system\b)[^/]|/slurm[\w.-]*/uid_\d+/job_\d"
    r"|/(pbs_jobs|pbspro)\.service/jobid/[^/]|/(system\.slice/)?(torque|lsf|htcondor|UGE|AGE|sge)/[^/]"
)
STATIC_POD = "kind:StaticPod"


def is_shepherd(process: Process) -> bool:
    # Slurm keeps one `slurmstepd infinity`, only to hold its control group open.
    return process.name in SHEPHERDS and "infinity" not in process.arguments()


def other_scheduler(process: Process) -> str | None:
    daemon = re.sub(r"-\d*$", "", process.name)
    return f"{OTHER_DAEMONS[daemon]} ({daemon})" if daemon in OTHER_DAEMONS else None


def _value(arguments: list[str], flag: str) -> str | None:
    """`flag` is a pattern, for an option with the next word as its value, or with the rest of its own."""
    for argument, following in zip(arguments, [*arguments[1:], None]):
        if found := re.fullmatch(f"{flag}(?:=(.*))?" if flag.startswith("--") else f"{flag}(.*)", argument):
            return found[1] or following
    return None


def _program(host: Host, daemon_path: str | None, name: str) -> str:
    """The one that was installed with the daemon, under whatever prefix, or else the one on PATH."""
    if daemon_path and daemon_path.startswith("/"):
        beside = posixpath.join(posixpath.dirname(posixpath.dirname(daemon_path)), "bin", name)
        if host.exists(beside):
            return host.path(beside)
    return name


def _own_program(process: Process | None) -> str | None:
    return process.program() if process and process.is_the_hosts_own() else None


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


class Slurmd(NamedTuple):
    program: str | None
    config: str | None
    node: str | None


def slurmd_setup(host: Host, process: Process | None) -> Slurmd:
    """As it runs, or else as its unit would start it."""
    if process:
        program, arguments = _own_program(process), process.arguments()
        environment = pairs((host.read(f"/proc/{process.pid}/environ") or "").replace("\0", "\n"), "=")
    else:
        command = systemd.start_command(host, "slurmd.service")
        program, arguments = (command.expanded[0], command.expanded[1:]) if command else (None, [])
        environment = systemd.environment(host, "slurmd.service")
    config = _value(arguments, f"{SLURMD_SWITCHES}f") or environment.get("SLURM_CONF")
    # The path of one in a container means nothing here.
    is_usable = config and config.startswith("/") and host.exists(config)
    return Slurmd(program, config if is_usable else None, _value(arguments, f"{SLURMD_SWITCHES}N"))


def slurm_command(host: Host, slurmd: Process | None, program: str, *arguments: str) -> list[str]:
    """The command line for one of Slurm's programs, from slurmd's own installation and with its configuration."""
    found = slurmd_setup(host, slurmd)
    path = _program(host, found.program, program)
    if not found.config:
        return [path, *arguments]
    return ["env", f"SLURM_CONF={found.config}", host.which(path) or path, *arguments]


def _ask_slurm(host: Host, slurmd: Process | None, program: str, *arguments: str) -> str:
    return host.output(slurm_command(host, slurmd, program, *arguments), program)


def slurm_says(host: Host, slurmd: Process | None, what: str) -> dict[str, str]:
    """`scontrol show config` or `scontrol show slurmd`."""
    return pairs(_ask_slurm(host, slurmd, "scontrol", "show", what), "=")


def _slurm_node(host: Host, slurmd: Process | None, name: str) -> SlurmNode:
    shown = _ask_slurm(host, slurmd, "scontrol", "show", "node", name)
    state = re.search(r"(?:^|\s)State=(\S+)", shown)
    if not state:
        raise Unreadable(f"scontrol gave no state for {name}")
    # A reason's further lines are indented more, and its first ends with who gave it and when.
    reason = re.search(r"(?m)^ {3}Reason=(.*(?:\n {4,}\S.*)*)", shown)
    words = re.sub(r"(?m) \[[^\[\]]*@[^\[\]]*\]$", "", reason[1] if reason else "").split()
    started = re.search(r"\sSlurmdStartTime=(?!None)(\S+)", shown)
    return SlurmNode(name, state[1], " ".join(words), started[1] if started else None)


def _host_names() -> Iterator[list[str]]:
    """In slurmd's order. Given none, scontrol tries the same, but misses a node whose NodeName is not its host's."""
    yield []
    with contextlib.suppress(OSError):
        official, aliases, _addresses = socket.gethostbyname_ex(socket.gethostname())
        yield from ([name] for name in (official, *aliases))
    yield ["localhost"]


def slurm_nodes(host: Host, slurmd: Process | None) -> list[SlurmNode]:
    """The nodes that this host is to Slurm."""
    named = slurmd_setup(host, slurmd).node
    asked = (_ask_slurm(host, slurmd, "scontrol", "show", "aliases", *name).split() for name in _host_names())
    names = [named] if named else next(filter(None, asked), [socket.gethostname().partition(".")[0]])
    return [_slurm_node(host, slurmd, name) for name in names]


def slurm_work(host: Host, slurmd: Process | None) -> str | None:
    """Why Slurm could still start or be running work here."""
    for node in slurm_nodes(host, slurmd):
        if node.flags & SLURM_OCCUPIED or not node.flags & SLURM_UNSCHEDULABLE:
            return f"Slurm node {node.name} is {node.state}, not drained and empty"
        # A node whose jobs are all suspended shows as idle.
        jobs = _ask_slurm(
            host, slurmd, "squeue", "--all", "--noheader", "--format=%i", f"--nodelist={node.name}"
        ).split()
        if jobs:
            return f"Slurm node {node.name} still has job {some(jobs, 3)}"
    return None


def kubeconfig(host: Host, kubelet: Process | None) -> str | None:
    return (kubelet and _value(kubelet.arguments(), "--kubeconfig")) or next(
        filter(host.exists, BUILT_IN_KUBECONFIGS), None
    )


def kubernetes_node(host: Host, kubelet: Process | None) -> str:
    named = kubelet and (
        _value(kubelet.arguments(), "--hostname-override") or _value(kubelet.arguments(), "--node-name")
    )
    config = kubeconfig(host, kubelet)
    kubectl = _program(host, _own_program(kubelet), "kubectl")
    if not named and config and host.which(kubectl):
        # A cloud provider may have named the node. From Kubernetes 1.28 the kubelet's identity tells.
        asked = host.run(
            [kubectl, "--kubeconfig", config, "auth", "whoami", "--output=jsonpath={.status.userInfo.username}"]
        )
        named = asked.stdout.strip().partition("system:node:")[2]
    return (named or socket.gethostname()).lower()


def kubernetes_work(host: Host, kubelet: Process) -> str | None:
    """Why Kubernetes could still start work here. The kubelet's own identity may read its node."""
    config = kubeconfig(host, kubelet)
    if not config:
        raise Unreadable("the kubelet names no kubeconfig, so its node cannot be looked up")
    node = kubernetes_node(host, kubelet)
    kubectl = _program(host, _own_program(kubelet), "kubectl")
    described = _json(host, [kubectl, "--kubeconfig", config, "get", "node", node, "--output=json"])
    return None if described.get("spec", {}).get("unschedulable") else f"Kubernetes node {node} is not cordoned"


def crictl(host: Host, kubelet: Process) -> list[str] | None:
    """The command that asks this kubelet's runtime. RKE2 keeps both the program and the socket in folders of its own."""
    program, endpoint = (
        _program(host, _own_program(kubelet), "crictl"),
        _value(kubelet.arguments(), "--container-runtime-endpoint"),
    )
    return [program, *[f"--runtime-endpoint={endpoint}"] * bool(endpoint)] if host.which(program) else None


def pod_containers(host: Host, kubelet: Process) -> dict[str, list[str]]:
    """For the id of each pod's container and sandbox, the names that gpusec_busy_ignore may match."""
    command = crictl(host, kubelet)
    if not command:
        return {}
    names = {}
    for pod in _json(host, [*command, "pods", "--output=json"]).get("items", []):
        name, namespace = pod["metadata"]["name"], pod["metadata"].get("namespace", "")
        names[pod["id"]] = [name, f"{namespace}/{name}"]
        # The DaemonSet controller sets this label.
        if "pod-template-generation" in pod.get("labels", {}):
            names[pod["id"]] += ["kind:DaemonSet", f"DaemonSet:{namespace}/{name}"]
        # The kubelet overwrites this, with `api` for each pod that a user made.
        if pod.get("annotations", {}).get("kubernetes.io/config.source") in ("file", "http"):
            names[pod["id"]].append(STATIC_POD)
    for container in _json(host, [*command, "ps", "--output=json"]).get("containers", []):
        names[container["id"]] = names.get(container["podSandboxId"], [])
    return names
