"""What the probe hands to the checks."""

from __future__ import annotations

from typing import Any, TypedDict


class Rules(TypedDict):
    wanted: int
    not_loaded: list[str]
    not_configured: list[str]
    silencing: list[str]
    remote_model_dirs: list[str]
    absent_model_dirs: list[str]


class Auditd(TypedDict, total=False):
    installed: bool
    # By the names that `auditctl -s` prints.
    status: dict[str, int]
    rules: Rules
    controls: list[str]
    # By the names in auditd.conf. `loaded` says whether the running auditd has read it.
    config: dict[str, Any]


class Evidence(TypedDict):
    auditd: Auditd
