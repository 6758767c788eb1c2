"""What the probe hands to the checks."""

from __future__ import annotations

from typing import TypedDict


class Image(TypedDict):
    id: str
    names: list[str]
    digests: list[str]


class Group(TypedDict):
    severity: str
    has_fix: bool
    count: int
    examples: list[str]


class Result(TypedDict):
    found: list[Group]
    accepted: int
    blind_spot: str | None
    no_system: bool
    # System packages that are not the distribution's, such as CUDA's.
    third_party: int
    database: str | None
    skipped_java: bool
    error: str | None


class LastScan(TypedDict):
    finished: float
    database: str | None
    error: str | None
    images: int
    failed: int
    gaps: list[str]


class Scanner(TypedDict):
    version: str
    archive: str
    is_intact: bool
    server: str
    is_scheduled: bool
    last_scan: LastScan | None


class Images(TypedDict, total=False):
    has_store: bool
    # With a store and a source.
    images: list[Image]
    ignored: int
    gaps: list[str]
    # Unless the source is Clair.
    results: dict[str, Result]
    scanner: Scanner | None
    offline_database: str | None


class Clair(TypedDict):
    results: dict[str, Result]
    database: str


class Evidence(TypedDict):
    images: Images
    # From the controller.
    clair: Clair
