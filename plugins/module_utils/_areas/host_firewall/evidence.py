"""What the probes hand to the checks."""

from __future__ import annotations

from typing import TypedDict


class Rule(TypedDict):
    networks: list[str]
    ports: list[str]
    protocol: str


class Plan(TypedDict):
    """The validated policy, as the controller's plan.py writes it. The host adds its bridges."""

    admin: list[str]
    cluster: list[str]
    admin_ports: list[str]
    inbound: list[Rule]
    # None if it is not limited.
    outbound: list[Rule] | None
    trusted_interfaces: list[str]
    container_interfaces: list[str]
    log: bool
    site_bridges: list[str]


class Firewall(TypedDict, total=False):
    is_set_up: bool
    plan: Plan | None
    table: str
    site_bridges: list[str]
    uplinks: list[str]
    boot_faults: list[str]
    # Each file's digest, by its path.
    boot_files: dict[str, str]


class Tls(TypedDict, total=False):
    encrypted: bool
    old_version: str | None
    answered_old: bool
    expires: str | None
    # Of Docker's API: whether it serves a client with no certificate, and one with the host's own.
    serves_anyone: bool
    serves_hosts: bool | None


class Listener(TypedDict):
    protocol: str
    port: int
    addresses: list[str]
    pid: int | None
    process: str | None
    user: str | None
    published_by: str | None
    service: str | None
    is_api: bool
    holds_gpu: bool
    is_ephemeral: bool
    # None if it was left alone.
    tls: Tls | None


class RuntimeApi(TypedDict):
    """A socket that leads to the API of a daemon that gives root."""

    runtime: str
    # Its address and what serves it, for a finding.
    place: str
    address: str
    port: int | None
    # Other machines cannot reach it directly.
    is_local: bool
    # The proxy or unit, unless the daemon itself opened it.
    via: str | None
    # A connection would start a service.
    is_idle: bool
    # Who can use it besides root, and how.
    users: dict[str, str]
    # Why it may not lead there.
    doubt: str | None


class Listeners(TypedDict):
    tcp_ports: list[int]
    open: list[Listener]
    # Why the list may lack a port or a process.
    gaps: list[str]
    # Why it may lack ports that the kernel forwards to pods. Those have no process, and are never examined.
    unlisted: list[str]
    runtime_apis: list[RuntimeApi]


class Rdma(TypedDict):
    active: list[str]


class Evidence(TypedDict):
    firewall: Firewall
    listeners: Listeners
    rdma: Rdma
