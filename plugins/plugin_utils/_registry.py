"""Every area. The core finds an area's parts through this list, and imports none by name."""

from __future__ import annotations

import functools
import importlib
from pathlib import Path
from types import ModuleType
from typing import Any

# In the order in which reports and docs give their checks.
AREAS = (
    "gpusec",
    "gpusec_init",
    "gpusec_upgrade",
    "gpusec_incident",
    "gpusec_handover",
    "gpusec_drill",
    "gpu_isolation",
    "gpu_stack",
    "gpu_firmware",
    "platform",
    "fabric",
    "bmc",
    "kernel_hardening",
    "confidential",
    "luks",
    "storage",
    "model_protection",
    "gpusec_tls",
    "ssh_mfa",
    "gpu_access",
    "directory",
    "slurm_hardening",
    "auditd_policy",
    "intrusion_detection",
    "log_shipping",
    "gpu_telemetry",
    "docker_hardening",
    "containers",
    "user_runtimes",
    "image_scan",
    "gpusec_kubernetes",
    "host_firewall",
    "cluster_encryption",
    "advisories",
    "site_checks",
)


@functools.cache
def files(area: str, kind: str) -> list[ModuleType]:
    """An area's `checks.py` and `checks_*.py`, or the same for `policy`."""
    found = sorted(path.stem for path in Path(__file__).with_name("_areas").glob(f"{area}/{kind}*.py"))
    return [importlib.import_module(f"{__name__.rpartition('.')[0]}._areas.{area}.{name}") for name in found]


@functools.cache
def hooks(kind: str, name: str) -> dict[str, Any]:
    """By area, what its `checks` or `policy` defines under this name. docs/architecture.md lists the names."""
    return {area: vars(file)[name] for area in AREAS for file in files(area, kind) if name in vars(file)}
