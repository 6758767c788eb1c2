"""From evidence to findings. Nothing here contacts a host.

Besides what is stored, a record may carry what `report` adds when it judges it again: `judged_on`; `stale`, which says why
it is too old to stand for the host; `missed`, if the host also missed the audit that is asked about; and `collected_under`,
the stored policy, where today's has taken its place.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ...module_utils._core.host import Unreadable
from ...module_utils._core.text import UNCUT
from .. import _registry
from .._core import collection
from .._evidence import evidence
from .._evidence.evidence import MISSHAPEN
from .._policy import roles, waivers
from . import access_review, controls, hindsight, providers, risk
from .base import (
    DRAIN_REMEDY,
    NEEDS_ATTENTION,
    SEVERITIES,
    SITE,
    Check,
    Deferred,
    NotApplicable,
    NotExamined,
    Policy,
    Probes,
    Unexamined,
    Verdict,
    pending,
    unknown,
)
from .catalogue import CHECKS, own_checks
from .drift import Drift, State
from .findings import Finding, Findings
from .host import reachable
from .selection import CUT_SHORT, Selection

SCHEMA_VERSION = 1
MAX_OBSERVED = 2000
# Room for the thousands of CVEs that an old kernel has.
MAX_UNCUT = 250_000
GPU_FIELDS = ("vendor", "pci_address", "name", "driver_version", "ecc", "mig", "compute_partition", "confidential_mode")
GPU_IDENTITY = ("uuid", "serial")
Record = Mapping[str, Any]


class _Waiver(NamedTuple):
    reason: str
    approver: str
    expires: str
    expired: bool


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
        return (Unexamined if isinstance(absence, NotExamined) else Verdict)("not_applicable", str(absence))
    except Unreadable as error:
        return unknown(str(error))
    except MISSHAPEN as error:
        return unknown(f"the evidence is not of the expected form ({type(error).__name__}: {error})")
    step = verdict.status == "fail" and _deferred_step(probes, check)
    if not step:
        return verdict
    if step.startswith("leave it to"):
        return pending(f"{verdict.observed}; harden has to {step}")
    return Deferred(
        "pending", f"{verdict.observed}; harden with gpusec_drain, or one that finds the host idle, will {step}"
    )


def _uncut(check: Check, probes: Probes, policy: Policy, provider: providers.Provider | None) -> str:
    """What a check observes when no list ends in "and 10 more"."""
    token = UNCUT.set(True)
    try:
        verdict = verdict_of(check, probes, policy)
    finally:
        UNCUT.reset(token)
    return str(providers.attributed(verdict, check, provider if verdict.status in NEEDS_ATTENTION else None).observed)


def _bounded(text: str, most: int) -> str:
    shown = text if len(text) <= most else f"{text[: most - 40]}... and {len(text) - most + 40} more characters"
    return shown.encode(errors="replace").decode()


@functools.cache
def enforced_by(check: Check) -> str | None:
    """The variable, or failing that the tag, that keeps `harden` from enforcing a check. None if it never does."""
    if check.enforced_by or check.threat == SITE or not re.search(r"(?i)\brun harden\b", check.remedy):
        return check.enforced_by or check.strict_variable
    variables = [word for word in re.findall(r"\w+", check.remedy) if word in hindsight.defaults("standard")]
    tags = [f"--skip-tags {role}" for role in roles.names() if check.area in role.split("_")]
    return check.strict_variable or check.site_variable or next(iter([*variables, *tags]), "--skip-tags with its role")


@functools.lru_cache(maxsize=1 << 14)
def _finding(
    check: Check,
    status: str,
    observed: str,
    uncut: str,
    is_advice: bool,
    waiver: _Waiver | None,
    at_stake: risk.Stakes,
    remedy: str,
) -> Finding:
    shown = waiver and {**waiver._asdict(), "evaluated": status, "enforced_by": enforced_by(check)}
    if waiver and status in NEEDS_ATTENTION:
        status, is_advice = ("fail", False) if waiver.expired else ("waived", is_advice)
    finding = Finding(
        check=check.id,
        title=check.title,
        status=status,
        severity=check.severity,
        advice=is_advice,
        observed=_bounded(observed, MAX_OBSERVED),
        expected=check.expected,
        why=check.why,
        remedy=remedy,
        threat=check.threat,
        controls=list(check.controls),
        waiver=shown,
        risk=risk.score(check.threat, check.severity, at_stake) if status in NEEDS_ATTENTION else None,
    )
    if uncut or len(observed) > MAX_OBSERVED:
        finding.uncut = _bounded(uncut or observed, MAX_UNCUT)
    return finding


def _policy(record: Record) -> dict[str, Any]:
    judged_on = record.get("judged_on") or record["collected_at"][:10]
    return {**hindsight.complete(record["policy"]), **record.get("in_fleet", {}), "judged_on": judged_on}


def _findings(
    record: Record, policy: Policy, checks: list[Check], at_stake: risk.Stakes, in_full: bool = True
) -> dict[Check, Finding]:
    probes, findings = hindsight.StoredProbes(record["probes"] or {}), {}
    unasked, provider, has_missed = hindsight.unasked(record), providers.of(probes), record.get("missed")
    waived = {
        name: _Waiver(each["reason"], each["approver"], each["expires"], each["expires"] < policy["judged_on"])
        for name, each in waivers.covering(policy, record["host"], record.get("groups", ())).items()
    }
    for check in checks if record["probes"] is not None else [reachable]:
        verdict = verdict_of(check, record if check is reachable else probes, policy)
        remedy = DRAIN_REMEDY if isinstance(verdict, Deferred) else check.remedy
        if verdict.status in NEEDS_ATTENTION:
            verdict = providers.attributed(verdict, check, provider)
        elif has_missed:
            # What was wrong with a host that missed the audit is still worth showing, but nothing speaks for it.
            continue
        elif check.id in unasked and verdict.status != "waived":
            verdict = providers.attributed(unknown(hindsight.ASKED_OTHERWISE), check, provider)
        status, observed = verdict.status, str(verdict.observed)
        is_cut = in_full and " more" in observed and check is not reachable and CUT_SHORT.search(observed)
        uncut = _uncut(check, probes, policy, provider) if is_cut else ""
        findings[check] = _finding(
            check, status, observed, uncut, check.is_advice(policy), waived.get(check.id), at_stake, remedy
        )
        findings[check].is_examined = not isinstance(verdict, Unexamined)
    return findings


def findings_for(record: Record) -> list[dict[str, Any]]:
    return [{"host": record["host"], **each} for each in _state(record, evidence.now(), Selection()).findings]


def results_of(record: Record) -> tuple[list[Check], dict[Check, Finding]]:
    """A host's checks, and its findings with no regard to risk. `record` has been through `among`."""
    policy = _policy(record)
    checks = [*CHECKS.values(), *own_checks(policy)]
    return checks, _findings(record, policy, checks, (risk.DATA_CLASSES[0], False, False), in_full=False)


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
    policy = _policy(record)
    checks, exposure = [*CHECKS.values(), *own_checks(policy)], risk.exposure(record["probes"], policy)
    judged = _findings(record, policy, checks, risk.stakes(exposure))
    findings = [each for check, each in judged.items() if only.keeps(check, each)] if only.terms else [*judged.values()]
    scored = [finding for finding in findings if finding["risk"]]
    grants, collected_at = access_review.grants(record["probes"], policy), record["collected_at"]
    host = {
        "name": record["host"],
        "groups": list(record.get("groups", ())),
        "collected_at": collected_at,
        "age_seconds": collected_at and max(0, evidence.seconds(generated_at) - evidence.seconds(collected_at)),
        "stale": bool(record.get("stale")),
        "judged_on": policy["judged_on"],
        "policy": "current" if "collected_under" in record else "stored",
        "profile": policy["gpusec_profile"],
        "answered": record["probes"] is not None and not record.get("stale"),
        **exposure,
        "points": sum(finding["risk"]["points"] for finding in scored),
        "gpus": _gpus(record),
        "access_known": grants is not None,
        "notes": record["notes"],
        "failing": sum(fails_the_run(finding, policy["gpusec_fail_on"]) for finding in scored),
    }
    return State(host, checks, findings, grants, was_heard=record["probes"] is not None and not record.get("missed"))


def among(records: Iterable[Record]) -> Callable[[Record], Record]:
    """For checks that compare a host with the fleet. Each pass gives, by host, what that host's policy then has under its name."""
    areas = _registry.hooks("checks", "FLEET_PASSES").values()
    found = {name: first_pass(records) for passes in areas for name, first_pass in passes.items()}
    return lambda record: {
        **record,
        "in_fleet": {name: by_host.get(record["host"]) for name, by_host in found.items()},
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
    in_fleet, in_earlier_fleet = among(records), among((earlier or {}).values())
    everything = Selection()
    only = only or everything
    hosts, findings, tally, drift = [], Findings(), controls.Tally(), Drift()
    reach: dict[access_review.Grant, list[str]] = {}
    for record in records:
        state, name = _state(in_fleet(record), generated_at, only), record["host"]
        hosts.append(state.host)
        findings.add(name, state.findings)
        standing = state.findings if state.host["answered"] else ()
        tally.add(state.checks, {finding["check"]: finding["status"] for finding in standing if finding.is_examined})
        for grant in (state.grants or {}).values():
            reach.setdefault(grant, []).append(name)
        if earlier is not None:
            before = _state(in_earlier_fleet(earlier[name]), generated_at, everything) if name in earlier else None
            drift.add(before, state)
    only.require_matched(tally.checks)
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
        "controls": tally.result(only.shows),
        "access": [
            {**grant._asdict(), "hosts": reach[grant]} for grant in sorted(reach, key=lambda each: each.account)
        ],
        "hosts": hosts,
        "findings": findings,
    }
