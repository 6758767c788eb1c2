"""What the probe hands to the checks."""

from __future__ import annotations

from typing import TypedDict

from ..docker_hardening import evidence as docker
from ..gpu_isolation import evidence as gpus


class Distribution(TypedDict):
    package: str
    # Those that its changelog names.
    cves: list[str]


class Build(TypedDict):
    version: str
    distribution: Distribution | None


class Copy(Build, total=False):
    # What will run after a restart.
    next: Copy | None


class Software(TypedDict):
    runc: list[Copy]
    containerd: list[Copy]
    docker: list[Copy]
    nvidia_toolkit: list[Copy]
    nvidia_driver_distribution: Distribution | None
    rocm: list[Copy]


class Evidence(docker.Evidence, gpus.Evidence):
    software: Software
