"""Evidence of 0.1.0 has Docker's own description of its containers. That can prove an offence, and never rule one out."""

from __future__ import annotations

from pathlib import PurePosixPath

from ....module_utils._areas.containers.evidence import Containers, Running
from ....module_utils._core.docker.containers import PLAIN_RUNTIMES, Container, asks_for_all_gpus

SOCKETS = ("/run/docker.sock", "/run/containerd/containerd.sock")


def _under_run(path: str) -> PurePosixPath:
    return PurePosixPath(path.removeprefix("/var") if f"{path}/".startswith("/var/run/") else path)


def _described(container: Container, socket: str | None) -> Running:
    sources = [_under_run(bind["source"]) for bind in container["binds"]]
    sockets = [each for each in (*SOCKETS, socket) if each and any(map(_under_run(each).is_relative_to, sources))]
    privileged, profile = container["privileged"], container["seccomp"]
    reads_variables = container["runtime"] not in PLAIN_RUNTIMES and not container["requests_gpus"]
    return {
        "name": container["name"],
        "namespace": None,
        "named_by_root": True,
        "offences": {
            "privileged": privileged,
            "sockets": sockets,
            "unconfined": profile == "unconfined" or (profile == "default" and privileged),
            "all_gpus": reads_variables and asks_for_all_gpus(container["gpu_variables"]),
            "host_access": ["is privileged"] * privileged + [f"can use {each}" for each in sockets],
        },
    }


def running(found: Containers) -> list[Running]:
    return [_described(each, found["socket"]) for each in found["docker"]]
