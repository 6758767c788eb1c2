"""Whether `incident` holds the host."""

from __future__ import annotations

from typing import Any

from ....module_utils._areas.gpusec_incident.evidence import Evidence
from ....module_utils._core.text import some
from ..._judge.base import REMOTE_API, Policy, Verdict, check, failed, none_of, passed


def probe_settings(policy: Policy) -> dict[str, Any]:
    return {"busy_ignore": policy["gpusec_busy_ignore"]}


@check(
    "host.not_contained",
    "The host is not held for an incident",
    "high",
    REMOTE_API,
    expected="The playbook incident has not contained the host, or has released it.",
    why="Somebody suspects that the host was attacked. It is out of service, and what it says of itself may be false.",
    remedy="Finish the investigation, then run incident with --tags recover.",
    controls=("NIST SC-7",),
)
def not_contained(probes: Evidence, _policy: Policy) -> Verdict:
    found = probes["incident"]
    if not found["is_contained"]:
        return passed("it is not contained")
    if not found["is_recorded"]:
        return failed("it has the rules of a containment, but no record of one")
    return failed(f"contained since {found['since']}" + f", for {found['id']}" * bool(found["id"]))


@check(
    "host.containment_holds",
    "No containment has a hole",
    "critical",
    REMOTE_API,
    expected="A contained host and its containers have their rules, a reboot would load the host's, it is cordoned, and nothing was thawed.",
    why="The suspect can reach other machines, or go on working, while everyone believes that it cannot.",
    remedy="Run incident with --tags contain again. If nobody at the site made the hole, cut the host off at its switch.",
    controls=("NIST SC-7",),
)
def containment_holds(probes: Evidence, _policy: Policy) -> Verdict:
    found = probes["incident"]
    if not found["is_contained"]:
        return passed("it is not contained")
    if not found["is_recorded"]:
        return failed("the record of the containment is gone")
    if not found["rules"]:
        return failed("the network was not cut")
    holes = []
    if found["loaded"] != found["rules"]:
        holes.append("the rules in force were altered" if found["loaded"] else "the rules are not in force")
    holes += ["a reboot would not load the rules"] * (not found["outlasts_a_reboot"])
    holes += [f"{some(found['thawed'])} is not frozen"] * bool(found["thawed"])
    # What cannot be read must not hide a hole that is known.
    holes = holes or [f"the network of container {each} is not cut" for each in found["open_containers"]]
    holes = holes or [f"{each} has taken a GPU since the reboot" for each in found["started_again"]]
    holes = holes or list(found["open_to_work"])
    return none_of(holes, "the network is cut, a reboot would load the rules, and nothing was thawed")
