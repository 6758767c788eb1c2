"""oscal.json: OSCAL assessment results, with an observation for each distinct result and a finding for each NIST control.

OSCAL's titles and descriptions are Markdown, so a host's text goes only into properties, which are plain, and a site's
check has its signs escaped.
"""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from .._judge.base import SITE
from .._judge.controls import oscal_id
from .._judge.findings import Finding, Findings
from .groups import Report, about, printable

OSCAL_VERSION = "1.2.1"
NAMESPACE = "urn:gpusec:hardening"
PARTIAL = "Partial evidence, from the hosts' settings alone. The mapping of checks to controls is model-labelled."
# By check. Their subjects are already JSON.
Observations = dict[str, list[dict[str, Any]]]


def _properties(*pairs: tuple[str, object]) -> list[dict[str, str]]:
    texts = ((name, printable(str(value)).strip()) for name, value in pairs if value is not None)
    return [{"name": name, "ns": NAMESPACE, "value": text} for name, text in texts if text]


def _host_uuid(name: str) -> str:
    """The same in every report, so that a tool can follow a host."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{NAMESPACE}:host:{name!a}"))


def _markdown(finding: Finding, field: str) -> str:
    text = str(finding[field])
    return re.sub(r"[][\\`*_<>&~^!{}|#]", r"\\\g<0>", printable(text)) if finding["threat"] == SITE else text


def _observation(finding: Finding, collected: str, subjects: list[str]) -> dict[str, Any]:
    return {
        "uuid": str(uuid.uuid4()),
        "title": _markdown(finding, "title"),
        "description": f"Expected: {_markdown(finding, 'expected')}",
        "props": _properties(
            *((name, finding[name]) for name in ("check", "status", "severity", "observed")),
            ("advice", "true" if finding["advice"] else None),
            *(("control", control) for control in finding["controls"]),
            *((f"waiver-{name.replace('_', '-')}", value) for name, value in (finding["waiver"] or {}).items()),
        ),
        "methods": ["TEST"],
        "collected": collected,
        "subjects": subjects,
    }


def _observations(findings: Findings, times: Mapping[str, str]) -> Observations:
    """Hosts with the same result share one, which has the time of the oldest."""
    subjects = {name: json.dumps({"subject-uuid": _host_uuid(name), "type": "inventory-item"}) for name in times}
    alike: dict[tuple[Any, ...], list[Finding]] = {}
    for each in findings.hosts:
        key = (about(each), each["status"], each["advice"], each["observed"], *(each["waiver"] or {}).values())
        alike.setdefault(key, []).append(each)
    found: Observations = {}
    for same in alike.values():
        hosts = findings.hosts_of(same)
        observation = _observation(same[0], min(map(times.__getitem__, hosts)), [*map(subjects.__getitem__, hosts)])
        found.setdefault(same[0]["check"], []).append(observation)
    return found


def _written(observation: Mapping[str, Any]) -> str:
    return f"{json.dumps({**observation, 'subjects': []}).removesuffix(']}')}{', '.join(observation['subjects'])}]}}"


def _finding(control: Mapping[str, Any], observations: Observations) -> dict[str, Any]:
    hosts = control["hosts"]
    # OSCAL has only these two states. Whatever is short of a pass on every host, a waiver included, is the second.
    if {*hosts} <= {"pass", "not_applicable"}:
        status = {"state": "satisfied", "reason": "pass"}
    else:
        status = {"state": "not-satisfied", "reason": "other" if {*hosts}.isdisjoint(("fail", "pending")) else "fail"}
    checks = control["checks"] + ["host.reachable"] * ("unknown" in hosts and "host.reachable" not in control["checks"])
    return {
        "uuid": str(uuid.uuid4()),
        "title": f"{control['id']} {control['title']}".strip(),
        "description": f"Hosts by their worst result: {', '.join(f'{count} {name}' for name, count in hosts.items())}.",
        "props": _properties(*((f"hosts-{name.replace('_', '-')}", count) for name, count in hosts.items())),
        "target": {"type": "objective-id", "target-id": f"{oscal_id(control['id'])}_obj", "status": status},
        "related-observations": [
            {"observation-uuid": each["uuid"]} for check in checks for each in observations.get(check, ())
        ],
        "remarks": PARTIAL,
    }


def _result(report: Report, times: Mapping[str, str], observations: Observations) -> dict[str, Any]:
    reviewed = [control for control in report["controls"] if control["framework"] == "NIST"]
    findings = [_finding(control, observations) for control in reviewed if {*control["hosts"]} != {"not_applicable"}]
    items = [
        {
            "uuid": _host_uuid(host["name"]),
            "description": "A host in the audit.",
            "props": _properties(
                ("host-name", host["name"]),
                ("collected", host["collected_at"]),
                ("answered", str(host["answered"]).lower()),
                ("data-class", host["data_class"]),
            ),
        }
        for host in report["hosts"]
    ]
    # OSCAL allows no empty list, and a narrowed report may hold no control whole. Every report bears on this one.
    selection = {"include-controls": [{"control-id": oscal_id(each["id"])} for each in reviewed or [{"id": "CA-7"}]]}
    return {
        "uuid": str(uuid.uuid4()),
        "title": "GPU host audit",
        "description": PARTIAL,
        "start": min(times.values()),
        "end": max(times.values()),
        "local-definitions": {"inventory-items": items},
        "reviewed-controls": {"control-selections": [selection]},
        "observations": [],
        **({"findings": findings} if findings else {}),
    }


def stream(report: Report) -> Iterator[str]:
    plan = {
        "uuid": str(uuid.uuid4()),
        "title": "The assessment plan",
        "description": "The checks of gpusec.hardening at this document's version, under the policy stored with the evidence.",
    }
    times = {host["name"]: host["collected_at"] or report["generated_at"] for host in report["hosts"]}
    observations = _observations(report["findings"], times)
    observed = (each for alike in observations.values() for each in alike)
    document = {
        "uuid": str(uuid.uuid4()),
        "metadata": {
            "title": "GPU host audit",
            "last-modified": report["generated_at"],
            "version": report["collection_version"],
            "oscal-version": OSCAL_VERSION,
        },
        "import-ap": {"href": f"#{plan['uuid']}"},
        "results": [_result(report, times, observations)],
        "back-matter": {"resources": [plan]},
    }
    # The observations name every host for every check, so they are written one at a time.
    before, _mark, after = json.dumps({"assessment-results": document}).partition('"observations": [')
    yield f'{before}"observations": ['
    yield from (f"{', ' * bool(index)}{_written(each)}" for index, each in enumerate(observed))
    yield f"{after}\n"
