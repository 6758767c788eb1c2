"""The variables of model_protection."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from ....module_utils._core.models.folders import system_overlap
from ..._policy.networks import network_problems
from ..._policy.values import out_of_form, out_of_range

ROLE = "model_protection"
DIRS, NETWORKS = f"{ROLE}_dirs", f"{ROLE}_budget_networks"
OPT_IN = {"record who reads the model folders": ((DIRS,), f"name them in {DIRS}")}
INSIDE = (NETWORKS, "host_firewall_cluster_networks", "cluster_encryption_networks")
WHO = (r"%?[^\s%:,][^:,]*", "an account's name, or a group's after %")
FORMS = {
    f"{ROLE}_readers": WHO,
    f"{ROLE}_budget_spared": WHO,
    f"{ROLE}_decoy": (
        r"(\.[A-Za-z0-9][A-Za-z0-9_.-]{0,99}\.(bak|old|orig|backup))?",
        "a name that begins with a dot and ends in .bak, .old, .orig or .backup, so that no loader takes it for a model's file",
    ),
}
RANGES = {
    f"{ROLE}_search_seconds": (1, 600),
    # A drill makes an empty file of this size, and ext4 has none larger.
    f"{ROLE}_bulk_gb": (1, 16_000),
    f"{ROLE}_bulk_files": (2, 1_000_000),
    f"{ROLE}_budget_gb": (0, 1_000_000),
}


def inside_networks(policy: Mapping[str, Any]) -> list[str]:
    return sorted({network for name in INSIDE for network in policy[name]})


def _path_problems(policy: dict[str, Any], name: str) -> Iterator[str]:
    for given in policy[name]:
        if not given.startswith("/") or {*"*?"} & {*given} or ".." in given.split("/"):
            yield f"{name} has {given[:80]!r}, which must be an absolute path with no wildcard and no `..`."
    policy[name] = list(dict.fromkeys("/" + posixpath.normpath(each).lstrip("/") for each in policy[name]))


def problems(policy: dict[str, Any]) -> Iterator[str]:
    for name in (name for name in (DIRS, f"{ROLE}_search_dirs", f"{ROLE}_search_skip") if name in policy):
        yield from _path_problems(policy, name)
    for folder in policy.get(DIRS, ()):
        if shared := system_overlap(folder):
            yield f"{DIRS} has {folder}, which overlaps the system's {shared}. Name a folder that holds only models."
    yield from out_of_form(policy, FORMS)
    yield from out_of_range(policy, RANGES)
    yield from network_problems(policy, NETWORKS, NETWORKS)
    if not policy.get(f"{ROLE}_budget_gb") or policy.get(f"{ROLE}_remove"):
        return
    if policy.get(DIRS) == []:
        yield f"{ROLE}_budget_gb needs {DIRS}, without which the role does not run."
    if policy.get(f"{ROLE}_budget_action") == "block" and all(policy.get(name) == [] for name in INSIDE):
        yield f"A budget that blocks would cut jobs off from other nodes and from storage. Name their networks in {NETWORKS}."
