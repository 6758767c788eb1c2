"""What the probes hand to the checks."""

from __future__ import annotations

from typing import Any, TypedDict

from ..._core.backing import Places

# What the policy and the escrow call the root disk, whatever the installer has named it.
ROOT = "root"


class Cipher(TypedDict):
    type: str | None
    cipher: str
    key_bits: int


class Storage(TypedDict):
    paths: dict[str, Places]
    docker: dict[str, Places] | None
    root: Places
    swap: dict[str, Places]
    ciphers: dict[str, Cipher]


class Slot(TypedDict):
    method: str
    settings: dict[str, Any]
    created: str
    allowed_in: str
    is_escrowed: bool


class Keys(TypedDict):
    bindings: list[Slot]
    foreign_slots: list[int]
    key_created: str | None
    is_backed_up: bool
    is_rotating: bool
    is_deferred: bool
    is_reencrypting: bool


class State(TypedDict):
    is_open: bool
    is_in_service: bool
    has_device: bool
    is_set_up: bool
    failure: str | None
    header: Keys | None


class Volumes(TypedDict):
    by_name: dict[str, State]


class StagedFirmware(TypedDict):
    updates: list[str]
    is_exposed: dict[str, bool]


class RootKeys(TypedDict):
    places: Places
    # By the name of each LUKS device that the initramfs opens.
    headers: dict[str, Keys | None]


class RootWays(TypedDict):
    # Of our bindings: the methods that are enrolled, those that opened it at this boot, and why one does not now.
    methods: list[str]
    proved: list[str]
    failures: dict[str, str]
    # Bindings, a key file or a script of the site's own.
    has_other_ways: bool


class RootBoot(TypedDict):
    disks: dict[str, RootWays]
    obstacles: list[str]
    prompts: list[str]
    image_faults: list[str]


class Evidence(TypedDict):
    storage: Storage
    volumes: Volumes
    staged_firmware: StagedFirmware
    root_keys: RootKeys
    root_boot: RootBoot
