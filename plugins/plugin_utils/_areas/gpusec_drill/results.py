"""The controller's part of a drill: the audit and the SIEM as detectors, and the summary."""

from __future__ import annotations

import functools
import os
import statistics
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ....module_utils._areas.gpusec_drill.detectors import (
    DETECTED,
    MISSED,
    NOT_SET_UP,
    UNKNOWN,
    Sighting,
    await_sighting,
    sighting,
)
from ....module_utils._core.host import Unreadable
from ..._evidence import evidence
from ..._judge import judge
from ..._judge.catalogue import CHECKS
from ..._render.groups import printable

LISTENER_CHECK = "network.listeners"
TITLES = {
    "firmware": "a new firmware file",
    "login": "a refused login",
    "listener": "a stray listener",
    "decoy": "a read of a decoy",
    "bulk": "a bulk read of models",
    "budget": "a user over the budget",
}
MOST_PROBLEMS = 30


def model_alerts(policy: Mapping[str, Any]) -> list[str]:
    """Those that the policy has model_protection raise."""
    if not policy["model_protection_dirs"] or policy["model_protection_remove"]:
        return []
    is_on = {"decoy": policy["model_protection_decoy"], "bulk": True, "budget": policy["model_protection_budget_gb"]}
    return [name for name, value in is_on.items() if value]


def by_audit(probes: dict[str, Any], policy: Mapping[str, Any], port: int, seconds: float) -> Sighting:
    """The check is shown the drill's listener alone, so that another stray one neither hides it nor stands in for it."""
    name, found = f"audit ({LISTENER_CHECK})", probes.get("listeners", {})
    if isinstance(found.get("open"), list):
        found = {**found, "open": [each for each in found["open"] if (each["protocol"], each["port"]) == ("tcp", port)]}
    observed = evidence.as_observed({"listeners": found})
    verdict = judge.verdict_of(CHECKS[LISTENER_CHECK], observed, policy)
    if verdict.status == "fail":
        return sighting(name, DETECTED, "when asked; by itself it looks as often as you run audit", seconds)
    return sighting(name, UNKNOWN if verdict.status == "unknown" else MISSED, verdict.observed)


def _siem_has(command: str, environment: Mapping[str, str], seconds: int) -> bool:
    try:
        done = subprocess.run(
            ["/bin/sh", "-c", command],
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Unreadable(f"gpusec_drill_siem_command did not end within {seconds} s") from None
    # Its output is not shown, since it may hold the SIEM's token.
    if done.returncode not in (0, 1):
        raise Unreadable(f"gpusec_drill_siem_command exited {done.returncode}")
    return not done.returncode


def ask_siem(events: Mapping[str, Any], host: str, policy: Mapping[str, Any]) -> None:
    """Add its sighting to each event that leaves a log."""
    command, seconds = policy["gpusec_drill_siem_command"], policy["gpusec_drill_timeout"]

    def ask(name: str) -> None:
        event = events[name]
        environment = {"GPUSEC_DRILL_MARK": event["mark"], "GPUSEC_DRILL_EVENT": name, "GPUSEC_DRILL_HOST": host}
        has_seen = functools.partial(_siem_has, command, environment, seconds)
        found = sighting("SIEM", NOT_SET_UP, "set gpusec_drill_siem_command")
        if command:
            found = await_sighting("SIEM", has_seen, event["made"], seconds, 1)
            found["detail"] = found["detail"] or "at the latest"
        event["sightings"].append(found)

    with ThreadPoolExecutor() as pool:
        list(pool.map(ask, [name for name, event in events.items() if name != "listener" and not event["not_made"]]))


def conclude(host: str, outcome: Mapping[str, Any]) -> dict[str, Any]:
    problems, events = [str(outcome["error"])] * bool(outcome["error"]), []
    for name, event in outcome["events"].items():
        sightings = [dict(each) for each in event["sightings"]]
        failures = [each for each in sightings if each["outcome"] in (MISSED, UNKNOWN)]
        problems += [f"{TITLES[name]}: {each['detector']}: {each['outcome']}, {each['detail']}" for each in failures]
        is_detected = any(each["outcome"] == DETECTED for each in sightings)
        if event["not_made"]:
            problems.append(f"{TITLES[name]} could not be made: {event['not_made']}")
        elif not is_detected and not failures:
            problems.append(f"{TITLES[name]}: nothing is set up to detect it")
        events.append({"event": name, "mark": event["mark"], "is_detected": is_detected, "sightings": sightings})
    if outcome["mark"] and not outcome["is_cleaned_up"]:
        problems.append("the clean-up was not confirmed; the host does it by itself within minutes")
    kept = {key: outcome[key] for key in ("mark", "is_cleaned_up")}
    return {"host": host, **kept, "events": events, "problems": problems}


def _row(event: str, detector: str, sightings: Sequence[Sighting], hosts: int) -> list[str]:
    seen = [each for each in sightings if each["outcome"] == DETECTED]
    times = [each["seconds"] for each in seen]
    speed = [f"{each(times):.1f} s" if times else "-" for each in (statistics.median, max)]
    note = seen[0]["detail"] if seen else f"{sightings[0]['outcome']}: {sightings[0]['detail']}"
    return [TITLES[event], detector, f"{len(seen)} of {hosts}", *speed, note]


def render(hosts: Sequence[Mapping[str, Any]]) -> str:
    grouped: dict[tuple[str, str], list[Sighting]] = {}
    for event in (event for host in hosts for event in host["events"]):
        for each in event["sightings"]:
            grouped.setdefault((event["event"], each["detector"]), []).append(each)
    rows = [["Event", "Detector", "Hosts", "Median", "Slowest", ""]]
    rows += [_row(*key, sightings, len(hosts)) for key, sightings in grouped.items()]
    widths = [max(len(row[column]) for row in rows) for column in range(5)]
    lines = ["  ".join([*map(str.ljust, row, widths), row[-1]]).rstrip() for row in rows]
    problems = [f"{host['host']}: {problem}" for host in hosts for problem in host["problems"]]
    lines += [
        "",
        *problems[:MOST_PROBLEMS],
        *[f"and {len(problems) - MOST_PROBLEMS} more"] * bool(problems[MOST_PROBLEMS:]),
    ]
    return "\n".join(map(printable, lines))
