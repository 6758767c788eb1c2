"""The host's registry of steps that wait for an idle moment or a reboot. The audit shows them, and `upgrade` takes them."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import NamedTuple

from .host import Host, Unreadable

STATE_FOLDER = "/var/lib/gpusec"
FOLDER = f"{STATE_FOLDER}/deferred"
# The roles whose records `upgrade` acts on, in the order of `harden`. Firmware has a journal of its own.
ROLES = (
    *("docker_hardening", "gpu_access", "ssh_mfa", "slurm_hardening", "host_firewall", "cluster_encryption"),
    *("nvidia_stack", "rocm_stack", "luks"),
    *("image_scan", "gpu_isolation", "kernel_hardening"),
    *("log_shipping", "gpu_telemetry", "model_protection", "auditd_policy", "intrusion_detection"),
)
IF_DAMAGED = "Delete it, and run harden"


class Record(NamedTuple):
    steps: list[str]
    # For each check that one of the steps would fix, that step.
    checks: dict[str, str]


def record_path(owner: str) -> str:
    return f"{FOLDER}/{owner}.json"


def render(steps: Iterable[str], steps_by_check: dict[str, str]) -> str:
    record = {"schema_version": 1, "steps": list(steps), "checks": steps_by_check}
    return json.dumps(record, indent=1, sort_keys=True) + "\n"


def owners(host: Host) -> list[str]:
    return [name.removesuffix(".json") for name in host.names(FOLDER) or () if name.endswith(".json")]


def _read(host: Host, owner: str) -> Record:
    # Not at the top, since the programs that are left on hosts take this file for its paths alone.
    from . import records

    stored = records.read(host, record_path(owner), ["checks"], IF_DAMAGED) or {"checks": {}}
    try:
        checks = dict(stored["checks"])
        # Release 0.1.0 named only the steps that have a check.
        return Record(list(dict.fromkeys([*stored.get("steps", ()), *checks.values()])), checks)
    except (ValueError, TypeError) as error:
        raise Unreadable(f"{record_path(owner)} is damaged. {IF_DAMAGED}") from error


def read_all(host: Host) -> dict[str, str]:
    """For each check that a deferred step would fix, that step."""
    return {check: step for owner in owners(host) for check, step in _read(host, owner).checks.items()}


def steps_by_role(host: Host) -> dict[str, list[str]]:
    """In the order in which they are to be taken."""
    present = owners(host)
    return {role: steps for role in ROLES if role in present and (steps := _read(host, role).steps)}
