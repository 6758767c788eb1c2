"""What the probes hand to the checks."""

from __future__ import annotations

from typing import TypedDict

from ..._core.gpu.record import WithGpus
from ..._core.packages.installed import Package


class Module(TypedDict):
    version: str | None
    is_signed: bool


class Kernel(TypedDict):
    release: str
    module: Module | None


class State(TypedDict):
    platform: str
    os_version: str
    machine: str
    database: str
    owner: str
    device_ids: list[int]
    fabric: str
    # Stored evidence has each as a plain list.
    packages: list[Package]
    # Not in evidence of release 0.1.0.
    kernel_packages: list[Package]
    locked: list[str]
    loaded: str | None
    kernels: list[Kernel]
    # Why the last of those is only a guess at the next to boot, if it is. Not in evidence of release 0.1.0.
    doubt: str | None
    is_unfinished: bool


class Source(TypedDict):
    name: str
    checks_signatures: bool
    is_vendors: bool
    fingerprints: list[str] | None


class Trust(TypedDict):
    # Settings that turn the check of signatures off for every repository.
    waivers: list[str]
    repositories: list[Source]


class Evidence(WithGpus):
    stacks: dict[str, State]
    package_trust: Trust
    # In place of that, in evidence of release 0.1.0.
    repositories: list[Source] | None
