"""Ranking findings: points = likelihood x impact. The weights are model-labelled; docs/risk.md works an example."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ...module_utils._core.host import Unreadable
from ...module_utils._core.text import some
from .._evidence.evidence import MISSHAPEN
from .._policy import roster
from .base import (
    DRAIN_REMEDY,
    DRIVER,
    FIRMWARE,
    PHYSICAL,
    REMOTE_API,
    SEVERITIES,
    SIDE_CHANNEL,
    SITE,
    THREATS,
    Policy,
    Probes,
)
from .catalogue import CHECKS
from .each_gpu import NO_CLIENTS
from .findings import Finding, Findings

DATA_CLASSES = ("public", "internal", "confidential", "regulated")
# Each step of severity, and each of data class, doubles the impact.
WEIGHTS = (1, 2, 4, 8)
# What a host's being shared, and its being exposed, add to a likelihood of 1.
RAISED_BY = {FIRMWARE: (1, 1), DRIVER: (1, 1), SIDE_CHANNEL: (2, 0), REMOTE_API: (0, 2), PHYSICAL: (0, 0), SITE: (1, 1)}
LIKELIHOODS = (1, 2, 3)
IMPACTS = tuple(sorted({severity * data for severity in WEIGHTS for data in WEIGHTS}))
SSH_PORT = 22
MOST_CHANGES = 5
RESTART_REMEDY = (
    "The change is made, and awaits a restart. Run upgrade, which drains each host, reboots it and verifies it."
)
# A host's data class, and whether it is shared and exposed.
Stakes = tuple[str, bool, bool]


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
    first = probes["sshd"]
    servers = [first] * bool(first["installed"]) + first.get("others", [])
    logins = [login for each in servers for login in each.get("logins", {}).values()]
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


def stakes(host: Mapping[str, str]) -> Stakes:
    return host["data_class"], bool(host["shared"]), bool(host["exposed"])


def score(threat: str, severity: str, at_stake: Stakes) -> dict[str, int]:
    (if_shared, if_exposed), (data_class, is_shared, is_exposed) = RAISED_BY[threat], at_stake
    likelihood = 1 + if_shared * is_shared + if_exposed * is_exposed
    impact = WEIGHTS[SEVERITIES.index(severity)] * WEIGHTS[DATA_CLASSES.index(data_class)]
    return {"likelihood": likelihood, "impact": impact, "points": likelihood * impact}


def remedy_of(finding: Finding) -> str:
    """What is pending has had its check's remedy, unless the finding names a step of its own."""
    has_own_step = finding["remedy"] == DRAIN_REMEDY or "rotate_keys" in finding["observed"]
    return RESTART_REMEDY if finding["status"] == "pending" and not has_own_step else str(finding["remedy"])


def change_of(finding: Finding) -> str:
    """Findings that one variable or one remedy fixes are one change."""
    shipped, remedy = CHECKS.get(finding["check"]), remedy_of(finding)
    return (shipped and shipped.remedy == remedy and shipped.strict_variable) or remedy


def points_of(findings: Findings, among: Iterable[Finding]) -> int:
    return sum(each["risk"]["points"] * len(findings.hosts[each]) for each in among)


def changes(findings: Findings) -> list[list[Finding]]:
    """The findings that each change fixes, best first. What is unknown has no fix, and advice waits until nothing else fails."""
    known = [each for each in findings.hosts if each["risk"] and each["status"] != "unknown"]
    alike: dict[str, list[Finding]] = {}
    for finding in [each for each in known if not each["advice"]] or known:
        alike.setdefault(change_of(finding), []).append(finding)
    return sorted(alike.values(), key=lambda change: -points_of(findings, change))


def rank(findings: Findings) -> dict[str, Any]:
    points = {each: each["risk"]["points"] * len(hosts) for each, hosts in findings.hosts.items() if each["risk"]}
    cells: Counter[tuple[int, int]] = Counter()
    threats = Counter(dict.fromkeys(THREATS, 0))
    for finding in points:
        cells[finding["risk"]["likelihood"], finding["risk"]["impact"]] += len(findings.hosts[finding])
        threats[finding["threat"]] += points[finding]
    return {
        "points": sum(threats.values()),
        "unknown_points": sum(points[finding] for finding in points if finding["status"] == "unknown"),
        "threats": dict(threats),
        "matrix": [
            {"likelihood": row, "impact": column, "findings": count} for (row, column), count in sorted(cells.items())
        ],
        "changes": [
            {
                "remedy": remedy_of(change[0]),
                "points": points_of(findings, change),
                "checks": list(dict.fromkeys(each["check"] for each in change)),
                "hosts": findings.hosts_of(change),
            }
            for change in changes(findings)[:MOST_CHANGES]
        ],
    }
