"""What the probes hand to the checks."""

from __future__ import annotations

from typing import Any, TypedDict

from ..._core.backing import Places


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


class Evidence(TypedDict):
    storage: Storage
    volumes: Volumes
    staged_firmware: StagedFirmware
