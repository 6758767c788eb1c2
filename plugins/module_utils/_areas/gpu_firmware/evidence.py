"""What the probes hand to the checks."""

from __future__ import annotations

from typing import TypedDict

from ..._core.gpu.record import WithGpus
from ..._core.state.firmware import Entry


class Updates(TypedDict):
    updates: dict[str, Entry]
    boot: str | None
    boards: dict[str, dict[str, str]] | None


class Files(TypedDict):
    packages: list[str]
    # The vendors whose driver no package holds.
    unpackaged: list[str]
    # By path: `altered`, `missing`, `unowned` or `unread`.
    differences: dict[str, str]


class Evidence(WithGpus):
    firmware_updates: Updates
    firmware_files: Files
