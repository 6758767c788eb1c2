"""What the probes hand to the checks."""

from __future__ import annotations

from typing import TypedDict

from ..._core.gpu.nodes import Node
from ..._core.gpu.record import WithGpus
from ..._core.modprobe import Option


class DeviceNodes(TypedDict):
    nodes: list[Node]
    remapped_root_gid: int | None
    # Of the groups of gpusec_groups.
    directory_gids: list[int]


class Build(TypedDict):
    version: str | None
    srcversion: str | None


class Driver(TypedDict):
    loaded: Build | None
    installed: Build | None
    options: dict[str, Option]


class Signatures(TypedDict):
    verified: bool
    taints: dict[str, str]


class Drivers(TypedDict):
    signatures: Signatures
    nvidia_parameters: dict[str, int]
    mig_config_mode: int | None
    nvidia: Driver
    amdgpu: Driver


class Holder(TypedDict):
    name: str
    container: str | None
    user: str
    devices: list[str]


class Mps(TypedDict):
    user: str
    multiuser: bool


class Users(TypedDict):
    holders: list[Holder]
    # Processes whose open files even root cannot read. They have no `devices`.
    hidden: list[Holder]
    # Those that NVIDIA's driver says have work on a GPU. It is asked only if two parties could have any.
    working: list[Holder]
    mps: list[Mps]


class Evidence(WithGpus):
    device_nodes: DeviceNodes
    drivers: Drivers
    gpu_users: Users
