"""The record of an offboarding."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ....module_utils._core.text import version_key

SCHEMA_VERSION = 1


def _texts(result: Mapping[str, Any], name: str) -> list[str]:
    return [str(each)[:400] for each in result.get(name) or ()]


def of_host(name: str, result: Mapping[str, Any]) -> dict[str, Any]:
    """`result` is that of the host's task."""
    is_done = "is_known" in result and not result.get("failed")
    return {
        "host": name,
        "outcome": "done" if is_done else "unreachable" if result.get("unreachable") else "failed",
        "cause": "" if is_done else str(result.get("msg", ""))[:2000],
        "knew_them": bool(result.get("is_known")),
        **{field: _texts(result, field) for field in ("changes", "processes_left")},
    }


def cancelled_jobs(results: list[Mapping[str, Any]]) -> list[str]:
    return sorted({job for each in results for job in _texts(each, "cancelled_jobs")}, key=version_key)


def left_to_others(person: str, results: list[Mapping[str, Any]]) -> list[str]:
    """What no host can do."""
    steps = []
    if any(each.get("is_in_directory") for each in results):
        groups = sorted({group for each in results for group in _texts(each, "directory_groups")})
        steps += [
            f"The directory's owner: disable the account {person}, and remove its SSH keys, Kerberos principal and sudo rules.",
            f"The directory's owner: take {person} out of the groups {', '.join(groups) or 'that it is in'}.",
        ]
    if any(each.get("has_slurm") for each in results):
        steps.append(
            f"Slurm's admin: run `sacctmgr delete user {person}`. A token for slurmrestd works until it expires, or the JWT key changes."
        )
    return steps
