"""The variables of `incident` and `handover`."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from ....module_utils._areas.gpusec_incident import endpoints
from ....module_utils._core.blocks import is_under
from ..._policy.values import out_of_form, out_of_range

PURPOSES = ("storage", "scheduler", "allow")
FORMS = {
    "gpusec_incident_id": (r"([A-Za-z0-9][A-Za-z0-9_.-]{0,63})?", "up to 64 letters, digits and _ . -"),
    "gpusec_incident_users": (r"[A-Za-z0-9_][A-Za-z0-9_.@\\-]{0,63}", "an account's name or number"),
    "gpusec_incident_containers": (r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}", "a container's name or id, or a pod's name"),
    "gpusec_handover_keep_files": (r"[^/]+", "a pattern for a name, with no /"),
    "gpusec_handover_note": (r".{0,500}", "at most 500 characters"),
}
RANGES = {"gpusec_incident_log_hours": (1, 24 * 365), "gpusec_handover_ready_timeout": (1, 24 * 3600)}
EVERYONES = ("/tmp", "/var/tmp")
# Whatever their mode on some host.
NEVER_TEMPORARY = ("/", "/dev", "/run", "/run/lock", "/var", "/var/lib", "/home", "/root", "/srv", "/mnt", "/opt")
SYSTEM_TREES = ("/bin", "/boot", "/etc", "/lib", "/proc", "/sbin", "/sys", "/usr", "/var/log", "/var/lib/gpusec")


def _endpoint_problems(policy: Mapping[str, Any]) -> Iterator[str]:
    for name in (f"gpusec_incident_{each}" for each in (*PURPOSES, "admin_networks")):
        for text in policy.get(name, ()):
            try:
                found = endpoints.parse(text)
                if found.place.endswith("/0"):
                    raise ValueError("it is every address, so nothing would be cut")
                if name.endswith("networks") and (found.port or not endpoints.network(found.place)):
                    raise ValueError("it must be an address or a network, with no port")
            except ValueError as error:
                yield f"{name} has {text[:80]!r}, but {error}."


def lasting_paths(policy: Mapping[str, Any]) -> list[str]:
    """Where the policy says that data is kept, outside scratch volumes. That /tmp is to be encrypted does not say so."""
    volumes = [each for each in policy.get("luks_volumes", ()) if each["mount"]]
    scratch = [each["mount"] for each in volumes if "random" in each["unlock"]]
    protected = [each for each in policy.get("luks_protected_paths", ()) if posixpath.normpath(each) not in EVERYONES]
    elsewhere = [
        path
        for path in map(posixpath.normpath, [*protected, *policy.get("auditd_policy_model_dirs", ())])
        if not any(is_under(path, mount) for mount in scratch)
    ]
    return sorted(
        {*elsewhere, *(posixpath.normpath(each["mount"]) for each in volumes if each["mount"] not in scratch)}
    )


def _folder_problems(policy: dict[str, Any]) -> Iterator[str]:
    name = "gpusec_handover_temporary_folders"
    for index, given in enumerate(policy.get(name, ())):
        folder = policy[name][index] = "/" + posixpath.normpath(given).lstrip("/")
        if not given.startswith("/"):
            yield f"{name} has {given[:80]!r}, which must be an absolute path."
        elif folder in NEVER_TEMPORARY or any(is_under(folder, tree) for tree in SYSTEM_TREES):
            yield f"{name} has {folder}, which the system needs."
        elif folder not in EVERYONES and folder in lasting_paths(policy):
            yield f"{name} has {folder}, which the policy also names as a place for lasting data."


def problems(policy: dict[str, Any]) -> Iterator[str]:
    yield from _endpoint_problems(policy)
    yield from _folder_problems(policy)
    if {"root", "0"} & set(policy.get("gpusec_incident_users", ())):
        yield "gpusec_incident_users names root. Name its jobs, containers or processes instead."
    yield from out_of_form(policy, FORMS)
    yield from out_of_range(policy, RANGES)
    for name in ("gpusec_incident_jobs", "gpusec_incident_pids"):
        yield from (f"{name} has {each}, which must be above 0." for each in policy.get(name, ()) if each < 1)
