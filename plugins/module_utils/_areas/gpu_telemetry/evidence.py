"""What the probe hands to the checks."""

from __future__ import annotations

from typing import Any, TypedDict


class Collector(TypedDict):
    settings: dict[str, Any]
    starts_at_boot: bool
    is_scheduled: bool
    age_seconds: int | None
    unread: list[str]


class Listener(TypedDict):
    unit: str
    address: str
    port: int


class Exporter(TypedDict, total=False):
    is_running: bool
    is_current: bool
    starts_at_boot: bool
    ports: list[int]
    addresses: list[str]
    server: dict[str, Any]
    other_settings: list[str]
    others_at_boot: list[Listener]


class Telemetry(TypedDict, total=False):
    installed: bool
    collector: Collector
    exporter: Exporter


class Evidence(TypedDict):
    telemetry: Telemetry
