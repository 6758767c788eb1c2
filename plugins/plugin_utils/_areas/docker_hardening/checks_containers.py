"""Checks for running containers. `harden` never touches one, so each remedy is for the container's owner."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import PurePosixPath

from ....module_utils._areas.docker_hardening.breakage import PLAIN_RUNTIMES
from ....module_utils._areas.docker_hardening.evidence import Evidence
from ....module_utils._core.docker.containers import Container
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

RUNTIME_SOCKETS = ("/run/docker.sock", "/run/containerd/containerd.sock")


def _no_container(probes: Evidence, offence: Callable[[Container], object], what: str) -> Verdict:
    found = probes["containers"]
    offenders = [container["name"] for container in found["docker"] if offence(container)]
    if offenders:
        return failed(f"{what}: {some(offenders, 8)}")
    if found["foreign"]:
        return unknown(f"{len(found['foreign'])} containers run that Docker does not know, and were not examined")
    if not found["docker"]:
        raise NotApplicable("no container is running")
    return passed(f"none of {len(found['docker'])} running")


@check(
    "container.privileged",
    "No container is privileged",
    "critical",
    DRIVER,
    expected="No container runs with --privileged.",
    why="It has every device and capability, so it is root on the host and can flash the GPUs.",
    remedy="Run it without --privileged, with the --device and --cap-add that it needs.",
    controls=("NIST AC-6", "NIST SC-39", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)", "CIS Docker 5.5"),
)
def privileged(probes: Evidence, _policy: Policy) -> Verdict:
    return _no_container(probes, lambda container: container["privileged"], "privileged")


def _under_run(path: str) -> PurePosixPath:
    return PurePosixPath(path.removeprefix("/var") if f"{path}/".startswith("/var/run/") else path)


@check(
    "container.docker_socket",
    "No container has Docker's socket",
    "critical",
    REMOTE_API,
    expected="No container mounts the socket of Docker or containerd, or a folder above it.",
    why="Through it a container can start a privileged one. Mounting it read-only does not prevent that.",
    remedy="Run the container without that mount.",
    controls=("NIST AC-6", "NIST SC-39", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)", "CIS Docker 5.32"),
)
def docker_socket(probes: Evidence, _policy: Policy) -> Verdict:
    sockets = [_under_run(path) for path in (*RUNTIME_SOCKETS, probes["containers"]["socket"]) if path]

    def has_socket(container: Container) -> bool:
        return any(
            socket.is_relative_to(_under_run(bind["source"])) for bind in container["binds"] for socket in sockets
        )

    return _no_container(probes, has_socket, "the socket is mounted in")


@check(
    "container.seccomp",
    "No container runs without seccomp",
    "high",
    DRIVER,
    expected="No container has seccomp=unconfined or is privileged.",
    why="It exposes the whole kernel to the container. AMD's examples use it, but ROCm needs at most CAP_SYS_NICE.",
    remedy="Drop the option. For ROCm, start the container with `docker-run-rocm`.",
    controls=("NIST CM-7", "NIST SC-39", "GDPR 32(1)(b)", "CIS Docker 5.22"),
)
def seccomp(probes: Evidence, _policy: Policy) -> Verdict:
    def is_unconfined(container: Container) -> bool:
        if container["seccomp"] != "default":
            return container["seccomp"] == "unconfined"
        return container["privileged"] or probes["docker"]["in_force"]["seccomp"] == "unconfined"

    return _no_container(probes, is_unconfined, "unconfined")


@check(
    "container.all_gpus",
    "No container takes all GPUs through its environment",
    "high",
    SIDE_CHANNEL,
    expected="No container gets its GPUs from NVIDIA_VISIBLE_DEVICES=all or AMD_VISIBLE_DEVICES=all.",
    why="CUDA's base images set that variable, so under a vendor's runtime a container gets GPUs that nobody gave it.",
    remedy="Name the GPUs with --gpus or --device, keep runc as the default runtime, and set docker_hardening_nvidia_toolkit.",
    controls=("NIST AC-6", "NIST SC-4", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def all_gpus(probes: Evidence, _policy: Policy) -> Verdict:
    def takes_all(container: Container) -> bool:
        # A plain runtime does not read the variable, and --gpus overwrites it. The toolkit's present
        # setting is no excuse: the container may have started before that changed.
        if container["runtime"] in PLAIN_RUNTIMES or container["requests_gpus"]:
            return False
        return any("all" in value.lower().split(",") for value in container["gpu_variables"].values())

    return _no_container(probes, takes_all, "all GPUs are asked for by")
