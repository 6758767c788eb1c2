"""What the probe hands to the checks."""

from __future__ import annotations

from typing import TypedDict


class Export(TypedDict):
    path: str
    client: str
    options: list[str]


class Mount(TypedDict):
    point: str
    source: str
    options: list[str]
    # False for a line of /etc/fstab that is not mounted now.
    is_mounted: bool


class Nfs(TypedDict):
    exports: list[Export]
    mounts: list[Mount]


class Evidence(TypedDict):
    nfs: Nfs
