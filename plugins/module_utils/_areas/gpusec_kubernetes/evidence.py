"""What the probe hands to the checks."""

from __future__ import annotations

from typing import TypedDict

from ..._core.containerd import Containerd


class Setting(TypedDict):
    value: bool | int | str
    source: str
    in_force: bool


class Endpoint(Setting):
    socket: str


class Kubelet(TypedDict):
    anonymous: Setting
    authorization: Setting
    read_only_port: Setting
    server: Setting
    runtime_endpoint: Endpoint


class Node(TypedDict, total=False):
    is_node: bool
    running: Kubelet | None
    next_start: Kubelet | None
    containerd: list[Containerd]


class Evidence(TypedDict):
    kubernetes: Node
