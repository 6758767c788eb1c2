"""Judging one copy of a product: by its distribution's feed where that speaks of it, and otherwise by its upstream version."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ....module_utils._areas.advisories.evidence import Copy, Distribution, Evidence, Origin, Release
from ....module_utils._core.host import Unreadable
from ..._core.errors import Invalid
from ..._core.recent import remembered
from ..._judge.base import DRIVER, Check, Logic, Policy, Verdict, check, failed, passed, pending, unknown, worst
from . import table, tracker
from .exposure import Advisories
from .tracker import PUBLISHERS, Standing, Tracker

CONTROLS = ("NIST SI-2", "NIST RA-5", "NIST SA-22", "GDPR 32(1)(b)")
_on_day = remembered(Advisories, kept=64)
_tracker_on_day = remembered(Tracker)


def _table(policy: Policy) -> dict[str, Any]:
    try:
        return table.load(table.in_force(policy))
    except Invalid as error:
        raise Unreadable(str(error)) from error


def advisories_for(policy: Policy, product: str, models: Sequence[str] = ()) -> Advisories:
    return _on_day(_table(policy), product, policy["judged_on"], models)


def tracker_for(release: Release, policy: Policy) -> Tracker:
    name, part = release["id"].partition(":")[0], _table(policy).get("distributions", {}).get(release["id"])
    if name not in PUBLISHERS:
        raise Unreadable(f"no feed covers {tracker.label(release['id'])}")
    if not part:
        raise Unreadable(
            f"the table has nothing on {tracker.label(release['id'])}: run refresh_advisories with the feed `{PUBLISHERS[name].feed}`"
        )
    return _tracker_on_day(part, release["id"], policy["judged_on"])


def staleness(known: Tracker, policy: Policy) -> str | None:
    limit = policy["gpusec_advisories_max_age_days"]
    if known.days_since(known.as_of) <= limit:
        return None
    return f"the table's part on {known.label} is of {known.as_of}, over {limit} days old: refresh it from the feed `{known.publisher.feed}`"


def behind(known: Tracker, origin: Origin, release: Release) -> Verdict | None:
    """For a package that lacks a fix."""
    standing = known.standing(origin["source"], origin["version"])
    if not standing.lacking:
        return None
    count = f"{len(standing.lacking)} flaw{'s' * (len(standing.lacking) > 1)}"
    others = f", and {len(standing.unfixed)} more with no fix yet" * bool(standing.unfixed)
    said = (
        f"{origin['source']} {origin['version']} lacks {known.label}'s fixes for {count}: {tracker.named(standing.lacking)}{others}. "
        f"The lowest safe version is {standing.fix}{', from Ubuntu Pro' * ('+esm' in standing.fix)}"
    )
    if release["is_extended"]:
        return unknown(
            f"the host has a minor release's extended support, whose backports the table lacks. Otherwise, {said}"
        )
    return failed(said)


def without_fix(known: Tracker, standing: Standing) -> str:
    return f"{known.label} has no fix yet for {tracker.named(standing.unfixed)}"


def _by_distribution(
    advisories: Advisories, copy: Copy, packaging: Distribution, release: Release | None, policy: Policy
) -> Verdict:
    version, origin, mended = copy["version"], packaging.get("origin"), list(packaging["cves"])
    advice = "ask the distribution's security tracker"
    try:
        known = tracker_for(release, policy) if origin and release else None
    except Unreadable as error:
        known, advice = None, f"{advice}, since {error}"
    if known and origin and release:
        standing = known.standing(origin["source"], origin["version"])
        if verdict := behind(known, origin, release):
            return verdict
        if standing.unfixed:
            return failed(f"{packaging['package']} is affected, and {without_fix(known, standing)}")
        if stale := staleness(known, policy):
            advice = f"{advice}, since {stale}"
        elif not known.is_ahead(origin["source"], origin["version"]):
            mended += [each.id for each in standing.mended]
            left = advisories.exposure(version, mended)
            if known.lists_unfixed or not (left.cves or left.possible_cves or advisories.staleness(policy)):
                return passed(f"{packaging['package']} has no open advisory in {known.label}'s feed of {known.as_of}")
    exposure = advisories.exposure(version, mended)
    if not exposure.is_clear:
        return unknown(
            f"the distribution's {packaging['package']} may have backports that its changelog does not name, "
            f"so {advice}. Upstream, {advisories.describe(version, exposure)}"
        )
    is_excused = not advisories.exposure(version).is_clear
    return _clear(
        advisories,
        version,
        policy,
        f", with the backports that the changelog of {packaging['package']} names," * is_excused,
    )


def _clear(advisories: Advisories, version: str, policy: Policy, remark: str = "") -> Verdict:
    seen, as_of = advisories.name(version) + remark, advisories.part["as_of"]
    if stale := advisories.staleness(policy):
        return unknown(f"{seen} had no advisory on {as_of}, but {stale}")
    return passed(
        f"{seen} has no open advisory in the table of {as_of}{', which no feed renews' * (not advisories.feed)}"
    )


def _as_it_is(advisories: Advisories, copy: Copy, release: Release | None, policy: Policy) -> Verdict:
    version = copy["version"]
    exposure = advisories.exposure(version)
    try:
        if packaging := copy["distribution"]:
            return _by_distribution(advisories, copy, packaging, release, policy)
    except Unreadable as error:
        if not exposure.is_clear:
            return unknown(f"{advisories.describe(version, exposure)}. Whether it has backports is not known: {error}")
    if exposure.is_clear:
        return _clear(advisories, version, policy)
    if copy.get("is_rough") and advisories.exposure(f"{version}.999999999").is_clear:
        return unknown(
            f"which build of {version} this is cannot be told. Its first, {advisories.describe(version, exposure)}"
        )
    return (failed if exposure.cves or exposure.ended else unknown)(advisories.describe(version, exposure))


@remembered
def _judge(advisories: Advisories, copy: Copy, release: Release | None, policy: Policy) -> Verdict:
    verdict = _as_it_is(advisories, copy, release, policy)
    try:
        if verdict.status == "fail" and (replacement := copy.get("next")):
            upcoming = _as_it_is(advisories, replacement, release, policy)
            if upcoming.status == "pass":
                return pending(f"{verdict.observed}; {replacement['version']} is installed, and awaits a restart")
            # A distribution's upgrade took away the changelog of the build that still runs.
            if replacement["distribution"]:
                return unknown(f"an older build runs until a restart, and {upcoming.observed}")
    except Unreadable:
        pass
    return verdict


def _release(probes: Evidence, copies: Sequence[Copy]) -> Release | None:
    try:
        return probes["system_software"]["release"] if any(dict.get(each, "distribution") for each in copies) else None  # type: ignore[call-overload]
    except Unreadable:
        return None


def verdicts(
    probes: Evidence, policy: Policy, product: str, copies: Sequence[Copy], models: Sequence[str] = ()
) -> list[Verdict]:
    release = _release(probes, copies)
    return [_judge(advisories_for(policy, product, models), copy, release, policy) for copy in copies]


def judge_all(
    probes: Evidence, policy: Policy, product: str, copies: Sequence[Copy], models: Sequence[str] = ()
) -> Verdict:
    return worst(
        verdicts(probes, policy, product, copies, models),
        f"{table.PRODUCTS[product].label} is not installed on the host",
    )


def advisory_check(
    check_id: str, subject: str, why: str, remedy: str, severity: str = "high"
) -> Callable[[Logic], Check]:
    return check(
        check_id,
        f"{subject} has no open advisory",
        severity,
        DRIVER,
        expected="Its branch is listed and supported, it has every fix in the table of advisories, and the table is fresh.",
        why=why,
        remedy=remedy,
        controls=CONTROLS,
    )
