"""What the probes hand to the checks."""

from __future__ import annotations

from typing import TypedDict

# By account, how it gets in.
Users = dict[str, str]


class Port(TypedDict):
    name: str
    # Until a subnet manager has set a port up, its table is the adapter's default.
    is_managed: bool
    is_full_member: bool
    hosts_the_manager: bool


class Infiniband(TypedDict):
    ports: list[Port]
    # By PCI address, InfiniBand adapters for which the kernel shows no port.
    unseen: list[str]


class Devices(TypedDict):
    users: dict[str, Users]


class Keys(TypedDict):
    """Never the keys themselves."""

    # For m_key, sm_key and sa_key: unset, guessable or set.
    strength: dict[str, str]
    protection_level: int
    is_per_port: bool
    is_on_command_line: bool
    is_newer_than_process: bool
    readers: dict[str, Users]


class Partitions(TypedDict):
    file: str
    # Why OpenSM ignores the file, and makes every port a full member.
    ignored: str | None
    open_to_all: list[str]
    is_newer_than_process: bool
    enforcement: str


class Manager(TypedDict):
    file: str
    keys: Keys
    partitions: Partitions


class Service(TypedDict):
    file: str
    is_running: bool
    is_newer_than_process: bool
    settings: dict[str, str]
    # Beyond loopback.
    open_ports: list[int]


class Daemons(TypedDict):
    subnet_managers: list[Manager]
    imex: list[Service]
    fabric_manager: list[Service]


class Channels(TypedDict):
    has_one_for_all: bool
    users: dict[str, Users]


class Card(TypedDict):
    address: str
    is_dpu: bool
    security: list[str]
    privileges: dict[str, str]


class Adapters(TypedDict):
    cards: list[Card]
    # RDMA adapters that cannot be asked: another maker's, or a virtual function without its card.
    others: list[str]
    rshim: list[str]


class Evidence(TypedDict):
    infiniband: Infiniband
    management_devices: Devices
    fabric_daemons: Daemons
    imex_channels: Channels
    fabric_adapters: Adapters
