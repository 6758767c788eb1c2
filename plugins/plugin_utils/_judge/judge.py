"""From evidence to findings. Nothing here contacts a host.

Besides what is stored, a record may carry what `report` adds when it judges it again: `judged_on`; `stale`, which says why
it is too old to stand for the host; `missed`, if the host also missed the audit that is asked about; and `collected_under`,
the stored policy, where today's has taken its place.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ...module_utils._core.host import Unreadable
from .. import _registry
from .._core import collection
from .._evidence import evidence
from .._evidence.evidence import MISSHAPEN
from .._policy import roles, waivers
from . import access_review, controls, hindsight, providers, risk
from .base import NEEDS_ATTENTION, SEVERITIES, Check, NotApplicable, Policy, Probes, Verdict, pending, unknown
from .catalogue import CHECKS
from .drift import Drift, State
from .host import reachable
from .selection import Selection

SCHEMA_VERSION = 1
MAX_OBSERVED = 2000
GPU_FIELDS = ("vendor", "pci_address", "name", "driver_version", "ecc", "mig", "compute_partition", "confidential_mode")
GPU_IDENTITY = ("uuid", "serial")
Record = Mapping[str, Any]


def _deferred_step(probes: Probes, check: Check) -> str | None:
    try:
        step = probes["deferred"].get(check.id)
    except (Unreadable, *MISSHAPEN):
        return None
    return step if isinstance(step, str) else None


def verdict_of(check: Check, probes: Probes, policy: Policy) -> Verdict:
    try:
        verdict = check.logic(probes, policy)
    except NotApplicable as absence:
        return Verdict("not_applicable", str(absence))
    except Unreadable as error:
        return unknown(str(error))
    except MISSHAPEN as error:
        return unknown(f"the evidence is not of the expected form ({type(error).__name__}: {error})")
    step = verdict.status == "fail" and _deferred_step(probes, check)
    if not step:
        return verdict
    who = "harden has to" if step.startswith("leave it to") else "upgrade, or a harden that finds the host idle, will"
    return pending(f"{verdict.observed}; {who} {step}")


@functools.cache
def enforced_by(check: Check) -> str | None:
    """The variable, or failing that the tag, that keeps `harden` from enforcing a check. None if it never does."""
    if check.enforced_by or not re.search(r"(?i)\brun harden\b", check.remedy):
        return check.enforced_by or check.strict_variable
    variables = [word for word in re.findall(r"\w+", check.remedy) if word in hindsight.defaults("standard")]
    tags = [f"--skip-tags {role}" for role in roles.names() if check.area in role.split("_")]
    return check.strict_variable or check.site_variable or next(iter([*variables, *tags]), "--skip-tags with its role")


@functools.cache
def _blank_finding(check: Check) -> dict[str, Any]:
    """Every host's finding shares these values, so a large fleet holds each text once."""
    return {
        "host": None,
        "check": check.id,
        "title": check.title,
        "status": None,
        "severity": check.severity,
        "advice": None,
        "observed": None,
        "expected": check.expected,
        "why": check.why,
        "remedy": check.remedy,
        "threat": check.threat,
        "controls": list(check.controls),
        "waiver": None,
        "risk": None,
    }


def _waive(finding: dict[str, Any], waiver: Mapping[str, Any], today: str) -> None:
    has_expired = waiver["expires"] < today
    finding["waiver"] = {
        **{field: waiver[field] for field in ("reason", "approver", "expires")},
        "expired": has_expired,
        "evaluated": finding["status"],
        "enforced_by": enforced_by(CHECKS[finding["check"]]),
    }
    if finding["status"] in NEEDS_ATTENTION:
        finding.update({"status": "fail", "advice": False} if has_expired else {"status": "waived"})


def _policy(record: Record) -> dict[str, Any]:
    return {**hindsight.complete(record["policy"]), "judged_on": record.get("judged_on") or record["collected_at"][:10]}


def findings_for(record: Record) -> list[dict[str, Any]]:
    policy, findings = _policy(record), []
    probes = hindsight.StoredProbes(record["probes"] or {})
    exposure, unasked = risk.exposure(probes, policy), hindsight.unasked(record)
    waived = waivers.covering(policy, record["host"], record.get("groups", ()))
    provider = providers.of(probes)
    for check in CHECKS.values() if record["probes"] is not None else [reachable]:
        verdict = verdict_of(check, record if check is reachable else probes, policy)
        # What was wrong with a host that missed the audit is still worth showing, but nothing speaks for it.
        if record.get("missed") and verdict.status not in NEEDS_ATTENTION:
            continue
        if check.id in unasked and verdict.status in ("pass", "not_applicable"):
            verdict = unknown(hindsight.ASKED_OTHERWISE)
        verdict = providers.attributed(verdict, check, provider)
        finding = {
            **_blank_finding(check),
            "host": record["host"],
            "status": verdict.status,
            "advice": check.is_advice(policy),
            "observed": sys.intern(str(verdict.observed)[:MAX_OBSERVED].encode(errors="replace").decode()),
        }
        if check.id in waived:
            _waive(finding, waived[check.id], policy["judged_on"])
        if finding["status"] in NEEDS_ATTENTION:
            finding["risk"] = risk.score(check.threat, check.severity, exposure)
        findings.append(finding)
    return findings


def fails_the_run(finding: Mapping[str, Any], fail_on: str) -> bool:
    if fail_on == "never" or finding["advice"] or finding["status"] not in NEEDS_ATTENTION:
        return False
    return SEVERITIES.index(finding["severity"]) >= SEVERITIES.index(fail_on)


def _text(value: object) -> str | None:
    return None if value is None else str(value)[:MAX_OBSERVED]


def _gpus(record: Record) -> list[dict[str, Any]] | None:
    """As plain text, whatever the host sent. None if they could not be listed."""
    try:
        found = record["probes"]["gpus"]
        gpus = [
            {
                **{field: _text(gpu[field]) for field in GPU_FIELDS},
                **{field: _text(gpu.get(field)) for field in GPU_IDENTITY},
                "firmware": {name: _text(version) for name, version in gpu["firmware"].items() if version is not None},
            }
            for gpu in found["gpus"]
        ]
        return None if found["gaps"] and not gpus else gpus
    except (Unreadable, *MISSHAPEN):
        return None


def _state(record: Record, generated_at: str, only: Selection) -> State:
    policy, findings = _policy(record), list(filter(only.keeps, findings_for(record)))
    grants, collected_at = access_review.grants(record["probes"], policy), record["collected_at"]
    host = {
        "name": record["host"],
        "collected_at": collected_at,
        "age_seconds": collected_at and max(0, evidence.seconds(generated_at) - evidence.seconds(collected_at)),
        "stale": bool(record.get("stale")),
        "judged_on": policy["judged_on"],
        "policy": "current" if "collected_under" in record else "stored",
        "profile": policy["gpusec_profile"],
        "answered": record["probes"] is not None and not record.get("stale"),
        **risk.exposure(record["probes"], policy),
        "points": sum(finding["risk"]["points"] for finding in findings if finding["risk"]),
        "gpus": _gpus(record),
        "access_known": grants is not None,
        "notes": record["notes"],
        "failing": sum(fails_the_run(finding, policy["gpusec_fail_on"]) for finding in findings),
    }
    return State(host, findings, grants, was_heard=record["probes"] is not None and not record.get("missed"))


def _among(records: Iterable[Record]) -> Callable[[Record], Record]:
    """For checks that compare a host with the fleet. Each pass gives, by host, what that host's policy then has under its name."""
    areas = _registry.hooks("checks", "FLEET_PASSES").values()
    found = {name: first_pass(records) for passes in areas for name, first_pass in passes.items()}
    return lambda record: {
        **record,
        "policy": {**record["policy"], **{name: by_host.get(record["host"]) for name, by_host in found.items()}},
    }


def assess(
    records: Iterable[Record],
    generated_at: str,
    earlier: Mapping[str, Record] | None = None,
    only: Selection | None = None,
) -> dict[str, Any]:
    """The content of findings.json, which is all that a renderer reads. `earlier` has an earlier run's records by host.

    Only one record is held at a time, if `records` can be read more than once.
    """
    records = list(records) if isinstance(records, Iterator) else records
    in_fleet, in_earlier_fleet = _among(records), _among((earlier or {}).values())
    only = only or Selection()
    hosts, findings, tally, drift = [], [], controls.Tally(only.checks), Drift()
    reach: dict[access_review.Grant, list[str]] = {}
    for record in records:
        state, name = _state(in_fleet(record), generated_at, only), record["host"]
        hosts.append(state.host)
        findings += state.findings
        tally.add({finding["check"]: finding["status"] for finding in state.findings} if state.host["answered"] else {})
        for grant in (state.grants or {}).values():
            reach.setdefault(grant, []).append(name)
        if earlier is not None:
            before = _state(in_earlier_fleet(earlier[name]), generated_at, Selection()) if name in earlier else None
            drift.add(before, state)
    if earlier is not None:
        for name in sorted({*earlier} - {host["name"] for host in hosts}):
            drift.add_gone(name, earlier[name]["collected_at"])
    return {
        "schema_version": SCHEMA_VERSION,
        "collection_version": collection.version(),
        "generated_at": generated_at,
        "only": only.terms,
        "sources": [],
        "drift": None if earlier is None else drift.result(),
        "risk": risk.rank(findings),
        "controls": tally.result(),
        "access": [
            {**grant._asdict(), "hosts": reach[grant]} for grant in sorted(reach, key=lambda each: each.account)
        ],
        "hosts": hosts,
        "findings": findings,
    }
