"""What the probes hand to the checks."""

from __future__ import annotations

from typing import TypedDict

from ..docker_hardening import evidence as docker
from ..gpu_isolation import evidence as gpus


class Origin(TypedDict):
    """A package as its distribution's security feed names it."""

    source: str
    version: str


class Packaging(TypedDict):
    package: str
    # Those that its changelog names.
    cves: list[str]


class Distribution(Packaging, total=False):
    # None for a build that the release's feed does not speak of. Not in evidence of release 0.1.0.
    origin: Origin | None


class Build(TypedDict):
    version: str
    distribution: Distribution | None


class Copy(Build, total=False):
    # What will run after a restart.
    next: Copy | None
    # Only the version's first numbers are known.
    is_rough: bool
    # Where it is, if a host can have several.
    place: str


class Software(TypedDict):
    runc: list[Copy]
    containerd: list[Copy]
    docker: list[Copy]
    nvidia_toolkit: list[Copy]
    nvidia_driver_distribution: Distribution | None
    rocm: list[Copy]


class Service(TypedDict):
    copies: list[Copy]
    # Its daemons that still run a build which has been replaced.
    outdated: list[str]


class Scheduler(TypedDict):
    slurm: Service
    munge: Service


class NvidiaSoftware(TypedDict):
    cuda: list[Copy]
    dcgm: list[Copy]
    dcgm_exporter: list[Copy]
    # By PCI address, the firmware that runs. None where it cannot be read.
    adapters: dict[str, str | None]
    ofed: list[Copy]
    doca: list[Copy]


class Release(TypedDict):
    # As the table has it, such as ubuntu:24.04.
    id: str
    # Whether it takes its fixes from a minor release's extended support.
    is_extended: bool


class Kernel(TypedDict):
    running: str
    # None for a kernel that is not the distribution's build.
    origin: Origin | None
    live_patches: list[str]
    # By release, the distribution's kernels in /boot.
    installed: dict[str, Origin]
    next: str


class Basic(TypedDict):
    """OpenSSH, sudo or the like."""

    origins: list[Origin]
    # Packages and programs that are not the release's own builds.
    foreign: list[str]
    outdated: list[str]


class System(TypedDict):
    release: Release
    kernel: Kernel
    basics: dict[str, Basic]


class Updates(TypedDict):
    # The day of the oldest index that tells of security updates.
    index_date: str
    # By package, the version that it offers.
    offered: dict[str, str]


class Evidence(docker.Evidence, gpus.Evidence):
    software: Software
    scheduler_software: Scheduler
    nvidia_software: NvidiaSoftware
    system_software: System
    security_updates: Updates
