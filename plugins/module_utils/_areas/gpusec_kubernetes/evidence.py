"""What the probe hands to the checks."""

from __future__ import annotations

from typing import TypedDict

from ..._core.containerd import Containerd


class Setting(TypedDict):
    value: bool | int | str | list[str]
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
    client_ca: Setting
    certificate: Setting
    key: Setting
    asks_for_certificate: Setting
    rotates: Setting
    rotation_gate: Setting
    ciphers: Setting
    oldest_tls: Setting
    idle_timeout: Setting
    iptables_chains: Setting
    event_rate: Setting
    pod_pids: Setting
    seccomp: Setting
    node_name: Setting
    static_pods: Setting
    kubeconfig: Setting


class File(TypedDict):
    path: str
    # Of a file of settings. None for a folder, a program, or what is absent.
    mode: int | None
    is_roots: bool
    # Who besides root can change it, and who can read it if it holds a credential.
    writers: dict[str, str]
    readers: dict[str, str]


class Node(TypedDict, total=False):
    is_node: bool
    running: Kubelet | None
    next_start: Kubelet | None
    files: list[File]
    host_name: str
    # Whether the kubelet logs in with a certificate that nothing else renews.
    owns_its_certificate: bool
    # Where kube-proxy serves its metrics. None if it does not run.
    proxy_metrics: list[str] | None
    containerd: list[Containerd]


class Evidence(TypedDict):
    kubernetes: Node
