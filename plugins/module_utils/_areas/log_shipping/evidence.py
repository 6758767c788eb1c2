"""What the probe hands to the checks."""

from __future__ import annotations

from typing import Any, TypedDict


class Sources(TypedDict):
    places: dict[str, str]
    needs_audit_log: bool
    lacks_auditd: bool
    auditd_writes: bool
    unread_audit_bytes: int | None
    docker_log_driver: str | None
    unmatched: list[str]
    # Why each of these API logs must not be read.
    unsafe: dict[str, str]


class Queue(TypedDict):
    waiting: int
    bytes: int
    oldest_seconds: int


class Forwarder(TypedDict, total=False):
    installed: bool
    settings: dict[str, Any]
    places: dict[str, str]
    left_out: list[str]
    is_as_written: bool
    starts_at_boot: bool
    is_running: bool
    queues: dict[str, Queue]
    is_synchronised: bool
    # These are there only while it runs.
    newer_files: list[str]
    connections: int
    sources: Sources


class Evidence(TypedDict):
    log_shipping: Forwarder
