"""What the probe hands to the checks."""

from __future__ import annotations

from typing import TypedDict

from ..._core.docker.containers import Container


class Offences(TypedDict, total=False):
    privileged: bool
    sockets: list[str]
    unconfined: bool
    all_gpus: bool
    host_access: list[str]


class Running(TypedDict):
    # For a pod's container, the pod's name and namespace.
    name: str
    namespace: str | None
    # Otherwise any user could have chosen both.
    named_by_root: bool
    offences: Offences


class Containers(TypedDict, total=False):
    running: list[Running]
    # Unreadable if Docker runs and did not answer.
    docker_answered: bool
    # Only in older evidence, which described Docker's containers alone.
    docker: list[Container]
    socket: str | None


class Evidence(TypedDict):
    containers: Containers
