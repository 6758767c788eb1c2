"""The variables of `incident`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ....module_utils._areas.gpusec_incident import endpoints
from ..._policy.values import out_of_form, out_of_range

PURPOSES = ("storage", "scheduler", "allow")
FORMS = {
    "gpusec_incident_id": (r"([A-Za-z0-9][A-Za-z0-9_.-]{0,63})?", "up to 64 letters, digits and _ . -"),
    "gpusec_incident_users": (r"[A-Za-z0-9_][A-Za-z0-9_.@\\-]{0,63}", "an account's name or number"),
    "gpusec_incident_containers": (r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}", "a container's name or id, or a pod's name"),
}
RANGES = {"gpusec_incident_log_hours": (1, 24 * 365)}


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


def problems(policy: dict[str, Any]) -> Iterator[str]:
    yield from _endpoint_problems(policy)
    if {"root", "0"} & set(policy.get("gpusec_incident_users", ())):
        yield "gpusec_incident_users names root. Name its jobs, containers or processes instead."
    yield from out_of_form(policy, FORMS)
    yield from out_of_range(policy, RANGES)
    for name in ("gpusec_incident_jobs", "gpusec_incident_pids"):
        yield from (f"{name} has {each}, which must be above 0." for each in policy.get(name, ()) if each < 1)
