"""Ranking findings: points = likelihood x impact. The weights are model-labelled; docs/risk.md works an example."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ...module_utils._core.host import Unreadable
from ...module_utils._core.text import some
from .._areas.gpu_isolation.checks_nvidia import NO_CLIENTS
from .._evidence.evidence import MISSHAPEN
from .._policy import roster
from .base import DRIVER, FIRMWARE, PHYSICAL, REMOTE_API, SEVERITIES, SIDE_CHANNEL, THREATS, Policy, Probes
from .catalogue import CHECKS

DATA_CLASSES = ("public", "internal", "confidential", "regulated")
# Each step of severity, and each of data class, doubles the impact.
WEIGHTS = (1, 2, 4, 8)
# What a host's being shared, and its being exposed, add to a likelihood of 1.
RAISED_BY = {FIRMWARE: (1, 1), DRIVER: (1, 1), SIDE_CHANNEL: (2, 0), REMOTE_API: (0, 2), PHYSICAL: (0, 0)}
LIKELIHOODS = (1, 2, 3)
IMPACTS = tuple(sorted({severity * data for severity in WEIGHTS for data in WEIGHTS}))
SSH_PORT = 22
MOST_CHANGES = 5


def _gpu_users(probes: Probes, _policy: Policy) -> str:
    holders = probes["gpu_users"]["holders"]
    users = {each["container"] or each["user"] for each in holders if each["name"] not in NO_CLIENTS}
    return f"{len(users)} users or containers hold GPUs" if len(users) > 1 else ""


def _logins(probes: Probes, policy: Policy) -> str:
    accounts = probes["accounts"]
    not_people = {each["name"] for each in roster.accounts(policy) if each["kind"] != "person"}
    people = {*accounts["able_to_log_in"], *accounts["groups"]["gpu-user"]} - not_people
    return f"{len(people)} people have accounts" if len(people) > 1 else ""


def _open_ports(probes: Probes, _policy: Policy) -> str:
    ports = [str(port) for port in probes["listeners"]["tcp_ports"] if port != SSH_PORT]
    return f"it listens on TCP port {some(ports)}" if ports else ""


def _passwords(probes: Probes, _policy: Policy) -> str:
    logins = probes["sshd"]["logins"].values() if probes["sshd"]["installed"] else ()
    keywords = ("passwordauthentication", "kbdinteractiveauthentication")
    return "sshd takes passwords" if any(login[each] != "no" for login in logins for each in keywords) else ""


def _first_sign(probes: Probes | None, policy: Policy, *signs: Callable[[Probes, Policy], str]) -> str:
    """What shows it, or empty if nothing does. What could not be read counts as the worse case."""
    unread = ""
    for sign in signs:
        try:
            if seen := sign(probes or {}, policy):
                return seen
        except (Unreadable, *MISSHAPEN):
            unread = "assumed, since it could not be read"
    return unread


def exposure(probes: Probes | None, policy: Policy) -> dict[str, str]:
    return {
        "data_class": policy["gpusec_data_class"],
        "shared": _first_sign(probes, policy, _gpu_users, _logins),
        "exposed": _first_sign(probes, policy, _open_ports, _passwords),
    }


@functools.cache
def _score(threat: str, severity: str, data_class: str, is_shared: bool, is_exposed: bool) -> dict[str, int]:
    if_shared, if_exposed = RAISED_BY[threat]
    likelihood = 1 + if_shared * is_shared + if_exposed * is_exposed
    impact = WEIGHTS[SEVERITIES.index(severity)] * WEIGHTS[DATA_CLASSES.index(data_class)]
    return {"likelihood": likelihood, "impact": impact, "points": likelihood * impact}


def score(threat: str, severity: str, host: Mapping[str, str]) -> dict[str, int]:
    return _score(threat, severity, host["data_class"], bool(host["shared"]), bool(host["exposed"]))


def _changes(findings: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Findings that one variable or one remedy mends are one change."""
    changes: dict[str, dict[str, Any]] = {}
    for finding in findings:
        check = CHECKS[finding["check"]]
        change = changes.setdefault(
            check.strict_variable or check.remedy, {"remedy": check.remedy, "points": 0, "checks": {}, "hosts": {}}
        )
        change["points"] += finding["risk"]["points"]
        change["checks"][check.id] = change["hosts"][finding["host"]] = None
    ranked = sorted(changes.values(), key=lambda change: -change["points"])[:MOST_CHANGES]
    return [{**change, "checks": list(change["checks"]), "hosts": list(change["hosts"])} for change in ranked]


def rank(findings: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    scored = [finding for finding in findings if finding["risk"]]
    cells: Counter[tuple[int, int]] = Counter()
    threats = dict.fromkeys(THREATS, 0)
    for finding in scored:
        cells[finding["risk"]["likelihood"], finding["risk"]["impact"]] += 1
        threats[finding["threat"]] += finding["risk"]["points"]
    return {
        "points": sum(threats.values()),
        "unknown_points": sum(finding["risk"]["points"] for finding in scored if finding["status"] == "unknown"),
        "threats": threats,
        "matrix": [
            {"likelihood": row, "impact": column, "findings": count} for (row, column), count in sorted(cells.items())
        ],
        "changes": _changes(finding for finding in scored if finding["status"] != "unknown"),
    }
