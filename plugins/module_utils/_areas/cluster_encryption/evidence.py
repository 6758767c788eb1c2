"""What the probe hands to the checks."""

from __future__ import annotations

from typing import TypedDict


class Standing(TypedDict):
    name: str
    is_running: bool
    starts_at_boot: bool
    stale_parts: list[str]
    linked: list[str]
    # Linked peers by what is amiss: they still use the old key, or one that is gone.
    on_old_key: list[str]
    cut_off: list[str]
    key_days: float
    clear_ports: list[str]
    # The host's addresses that the tunnel does not cover, apart from link-local ones.
    clear_addresses: list[str]
    floating_addresses: list[str]


class Tunnel(TypedDict):
    is_on: bool
    standing: Standing | None


class Evidence(TypedDict):
    mesh: Tunnel
