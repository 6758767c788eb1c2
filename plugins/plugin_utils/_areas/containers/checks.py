"""Checks for running containers. `harden` never touches one, so each remedy is for the container's owner."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Literal

from ....module_utils._areas.containers.evidence import Evidence, Running
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from ..._judge.base import (
    DRIVER,
    REMOTE_API,
    SIDE_CHANNEL,
    NotApplicable,
    Policy,
    Verdict,
    check,
    failed,
    passed,
    unknown,
)
from . import older_evidence

Offence = Literal["privileged", "sockets", "unconfined", "all_gpus", "host_access"]
DECLARE = "If it needs that by design, name it in gpusec_privileged_containers."


def _declared_reason(container: Running, policy: Policy) -> str | None:
    fitting = (
        each["reason"]
        for each in policy["gpusec_privileged_containers"]
        if (each["namespace"] or None) == container["namespace"] and fnmatchcase(container["name"], each["name"])
    )
    return next(fitting, None) if container["named_by_root"] else None


def _no_container(probes: Evidence, policy: Policy, offence: Offence, what: str) -> Verdict:
    found = probes["containers"]
    running = found["running"] if "running" in found else older_evidence.running(found)
    offenders, declared, doubts = set(), set(), set()
    for container in running:
        name = "/".join(filter(None, (container["namespace"], container["name"])))
        try:
            offends, doubt = container["offences"].get(offence), None
        except Unreadable as error:
            offends, doubt = None, f"{name} was not examined, since {error}"
        if not offends and not doubt:
            continue
        if reason := _declared_reason(container, policy):
            declared.add(f"{name} ({reason})")
        elif doubt:
            doubts.add(doubt)
        elif offence == "host_access":
            offenders.add(f"{name} ({some(container['offences']['host_access'], 4)})")
        else:
            offenders.add(name)
    if offenders:
        return failed(f"{what}: {some(sorted(offenders), 8)}")
    if "running" not in found:
        return unknown("this evidence was collected before the audit examined every runtime; audit the host again")
    if doubts or not found["docker_answered"]:
        return unknown(some(sorted(doubts), 4))
    if declared:
        return Verdict("waived", f"privileged by design: {some(sorted(declared), 8)}")
    if not running:
        raise NotApplicable("no container is running")
    return passed(f"none of {len(running)} running")


@check(
    "container.privileged",
    "No container is privileged",
    "critical",
    DRIVER,
    expected="No container runs with --privileged, or holds every capability on the host.",
    why="It has every device and capability, so it is root on the host and can flash the GPUs.",
    remedy=f"Run it without --privileged, with the --device and --cap-add that it needs. {DECLARE}",
    controls=("NIST AC-6", "NIST SC-39", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)", "CIS Docker 5.5"),
)
def privileged(probes: Evidence, policy: Policy) -> Verdict:
    return _no_container(probes, policy, "privileged", "privileged")


@check(
    "container.docker_socket",
    "No container has Docker's socket",
    "critical",
    REMOTE_API,
    expected="No container mounts the socket of Docker, containerd, CRI-O or Podman, or a folder above it.",
    why="Through it a container can start a privileged one. Mounting it read-only does not prevent that.",
    remedy="Run the container without that mount.",
    controls=("NIST AC-6", "NIST SC-39", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)", "CIS Docker 5.32"),
)
def docker_socket(probes: Evidence, policy: Policy) -> Verdict:
    return _no_container(probes, policy, "sockets", "the socket is mounted in")


@check(
    "container.seccomp",
    "No container runs without seccomp",
    "high",
    DRIVER,
    expected="Every container has a seccomp filter that refuses the riskiest system calls.",
    why="It exposes the whole kernel to the container. AMD's examples use it, but ROCm needs at most CAP_SYS_NICE.",
    remedy="Use the runtime's default profile; for pods, set the kubelet's seccompDefault. For ROCm, start the container with `docker-run-rocm`.",
    controls=("NIST CM-7", "NIST SC-39", "GDPR 32(1)(b)", "CIS Docker 5.22"),
)
def seccomp(probes: Evidence, policy: Policy) -> Verdict:
    return _no_container(probes, policy, "unconfined", "unconfined")


@check(
    "container.all_gpus",
    "No container takes all GPUs through its environment",
    "high",
    SIDE_CHANNEL,
    expected="No container gets its GPUs from NVIDIA_VISIBLE_DEVICES=all, AMD_VISIBLE_DEVICES=all, or CUDA_VERSION alone.",
    why="CUDA's base images set that variable, so under a vendor's runtime a container gets GPUs that nobody gave it.",
    remedy="Name the GPUs with --gpus or --device, keep runc as the default runtime, and set docker_hardening_nvidia_toolkit.",
    controls=("NIST AC-6", "NIST SC-4", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def all_gpus(probes: Evidence, policy: Policy) -> Verdict:
    return _no_container(probes, policy, "all_gpus", "all GPUs are asked for by")


@check(
    "container.host_access",
    "No container can take over its host",
    "critical",
    DRIVER,
    expected=(
        "No container can write the host's system files or raw devices, use a runtime's socket, control the host's "
        "processes or network, or holds a capability such as SYS_ADMIN."
    ),
    why="Each makes whoever runs code in the container root on the host, with no --privileged.",
    remedy=f"Run it without what the finding names, or mount that read-only. {DECLARE}",
    controls=("NIST AC-6", "NIST SC-39", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)", "CIS Docker 5.4", "CIS Docker 5.6"),
)
def host_access(probes: Evidence, policy: Policy) -> Verdict:
    return _no_container(probes, policy, "host_access", "the host is open to")
