"""Checks for AIDE and Suricata."""

from __future__ import annotations

import functools

from ....module_utils._areas.intrusion_detection.evidence import Evidence, LastCheck
from ....module_utils._core.integrity.paths import LATE_HOURS, TIMER
from ....module_utils._core.text import some
from ..._judge.base import DRIVER, REMOTE_API, Policy, Verdict, check, failed, passed, pending, unknown
from ..._policy import templates

NO_AIDE = failed("AIDE is not set up")
NO_SURICATA = failed("Suricata is not set up")
DAY = 86400


@functools.cache
def _built_in() -> dict[str, list[str]]:
    return {name: templates.render("intrusion_detection", f"{name}.j2", {}).split() for name in ("watched", "excluded")}


def probe_settings(policy: Policy) -> dict[str, list[str]]:
    return {**_built_in(), **{name: policy[f"intrusion_detection_{name}"] for name in ("paths", "exclude")}}


def _ago(seconds: int) -> str:
    if seconds < 7200:
        return f"{max(seconds, 0) // 60} min ago"
    return f"{seconds // 3600} h ago" if seconds < 3 * DAY else f"{seconds // DAY} days ago"


def _is_stale(last: LastCheck, policy: Policy) -> bool:
    return not -3600 < last["age_seconds"] < (policy["intrusion_detection_interval_hours"] + LATE_HOURS) * 3600


@check(
    "aide.changes",
    "Nobody else has changed drivers, firmware, runtimes or access",
    "high",
    DRIVER,
    expected="AIDE's last check is recent, and found no change but the collection's own.",
    why="A replaced module, library or sudo rule outlasts a reboot, and shows in no version number.",
    remedy="If AIDE is not set up, run harden. Otherwise find out who made each change. "
    "Put the files back, or run harden with intrusion_detection_accept set to the id that is shown.",
    controls=("NIST SI-7", "NIST SI-7(1)", "NIST CM-3", "HIPAA 164.312(c)(1)", "GDPR 32(1)(b)"),
    site_variable="intrusion_detection_aide",
)
def changes(probes: Evidence, policy: Policy) -> Verdict:
    aide = probes["aide"]
    if not aide["is_set_up"]:
        return NO_AIDE
    if not aide["has_baseline"]:
        return failed("the baseline is gone")
    last = aide["last"]
    if not last:
        return unknown("no check has ended")
    when = _ago(last["age_seconds"])
    if last["count"]:
        shown = [f"{path} ({how})" for path, how in last["alarms"][:8]]
        more = f" and {last['count'] - len(shown)} more" * (last["count"] > len(shown))
        return failed(f"{last['id']}, found {when}: {', '.join(shown)}{more}")
    if last["error"]:
        return unknown(f"the last check failed: {last['error']}")
    if _is_stale(last, policy):
        return unknown(f"the last check is too old to count, or the clock has jumped: it began {when}")
    if not last["has_wanted_scope"]:
        return unknown(f"the last check, {when}, was of other paths than the policy names")
    return passed(f"{last['files']} files were as expected {when}")


@check(
    "aide.scheduled",
    "AIDE checks the files on schedule",
    "medium",
    DRIVER,
    expected="Its timer runs, and a check of the policy's paths has ended within intrusion_detection_interval_hours.",
    why="A check that has stopped raises no alarm, which looks just like a host that is well.",
    remedy="Run harden. If checks fail, see `journalctl --unit gpusec-integrity`.",
    controls=("NIST SI-7(1)", "NIST CA-7", "HIPAA 164.312(c)(1)", "GDPR 32(1)(d)"),
    site_variable="intrusion_detection_aide",
)
def scheduled(probes: Evidence, policy: Policy) -> Verdict:
    aide = probes["aide"]
    if not aide["is_set_up"]:
        return NO_AIDE
    if aide["missing"]:
        return failed(f"{some(aide['missing'])} is missing")
    if aide["timer"] != "active":
        return failed(f"{TIMER} is {aide['timer']}")
    last = aide["last"]
    if not last or last["error"] or not aide["has_baseline"]:
        return failed("its checks fail" if last else "no check has ended")
    if not last["has_wanted_scope"]:
        return failed("it watches other paths than the policy names")
    seen = f"the last check began {_ago(last['age_seconds'])}"
    return failed(seen) if _is_stale(last, policy) else passed(seen)


@check(
    "suricata.running",
    "Suricata watches the management interface",
    "medium",
    REMOTE_API,
    expected="It runs on intrusion_detection_interface, and has loaded every rule as the role wrote it.",
    why="A miner's pool or a known command server shows in a host's traffic before it shows anywhere else.",
    remedy="Set intrusion_detection_suricata, intrusion_detection_interface and intrusion_detection_feeds, and run harden.",
    controls=("NIST SI-4", "NIST SI-4(4)", "HIPAA 164.308(a)(5)(ii)(B)", "GDPR 32(1)(b)"),
    site_variable="intrusion_detection_suricata",
)
def running(probes: Evidence, policy: Policy) -> Verdict:
    suricata = probes["suricata"]
    if not suricata["is_set_up"]:
        return NO_SURICATA
    if not suricata["is_running"]:
        return failed("Suricata is not running")
    if suricata["altered_files"]:
        return failed(f"changed since harden wrote it: {some(suricata['altered_files'])}")
    found, wanted = suricata["in_force"], policy["intrusion_detection_interface"]
    if suricata["newer_files"]:
        return pending(f"{some(suricata['newer_files'])} changed after Suricata started")
    if wanted and wanted not in found["interfaces"]:
        return failed(f"it watches {some(found['interfaces'])}, and not {wanted}")
    if found["rules_failed"] or not found["rules_loaded"]:
        return failed(f"{found['rules_loaded']} rules are loaded, and {found['rules_failed']} failed")
    return passed(f"{found['rules_loaded']} rules on {some(found['interfaces'])}")


@check(
    "suricata.feeds",
    "The threat-intelligence feeds are fresh",
    "low",
    REMOTE_API,
    expected="The host has each feed, and each has changed within intrusion_detection_feed_max_age_days.",
    why="Addresses and names change hands within weeks, so an old feed misses attacks and accuses the innocent.",
    remedy="Fetch the feeds to the controller again, and run harden. Mark one that seldom changes as static.",
    controls=("NIST SI-4", "NIST SI-5"),
    site_variable="intrusion_detection_suricata",
)
def feeds(probes: Evidence, policy: Policy) -> Verdict:
    if not probes["suricata"]["is_set_up"]:
        return NO_SURICATA
    ages, wanted = probes["suricata"]["feed_ages"], policy["intrusion_detection_feeds"]
    if absent := [feed["name"] for feed in wanted if feed["name"] not in ages]:
        return failed(f"the host lacks {some(absent)}")
    if not wanted:
        return failed("the policy names no feed")
    limit = policy["intrusion_detection_feed_max_age_days"] * DAY
    old = [feed["name"] for feed in wanted if not feed["static"] and ages[feed["name"]] > limit]
    seen = some([f"{name} last changed {_ago(ages[name])}" for name in old or [feed["name"] for feed in wanted]])
    return failed(seen) if old else passed(seen)
