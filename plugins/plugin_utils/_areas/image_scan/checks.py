"""Checks for the container images on a host, by Trivy's scheduled scan or a site's Clair."""

from __future__ import annotations

import datetime
from typing import Any

from ....module_utils._areas.image_scan.evidence import Evidence, Group, Images, Result
from ....module_utils._areas.image_scan.reports import SEVERITIES
from ....module_utils._areas.image_scan.state import UNIT, is_pinned
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from ..._evidence.evidence import moment
from ..._judge.base import DRIVER, NotApplicable, Policy, Verdict, check, failed, passed, passed_if, unknown
from . import clair

SOURCE = "image_scan_source"
SCANNING = ("NIST RA-5", "HIPAA 164.308(a)(8)", "GDPR 32(1)(d)")


CONTROLLER_PROBES = {"clair": clair.for_host}


def probe_settings(policy: Policy) -> dict[str, Any]:
    return {name: policy[f"image_scan_{name}"] for name in ("source", "ignore_images", "accepted")}


def _observed(probes: Evidence) -> Images:
    found = probes["images"]
    if not found["has_store"]:
        raise NotApplicable("the host has no Docker, containerd, Podman or CRI-O")
    return found


def _scanned(probes: Evidence, policy: Policy, part: str) -> Images:
    found = _observed(probes)
    if not policy[SOURCE]:
        raise Unreadable(f"no image is scanned: set {SOURCE}")
    if part not in (probes["clair"] if policy[SOURCE] == "clair" and part == "results" else found):
        raise Unreadable(f"this evidence was collected under another {SOURCE}; audit the host again")
    return found


def _days_since(when: str, policy: Policy) -> int:
    days = (datetime.date.fromisoformat(policy["judged_on"]) - datetime.date.fromisoformat(when[:10])).days
    if days < -1:
        raise Unreadable(f"{when[:10]} is in the future: check the clocks")
    return max(days, 0)


@check(
    "image.scanning",
    "The pinned Trivy scans the images on a schedule",
    "medium",
    DRIVER,
    expected="The pinned Trivy is installed and unaltered, its timer runs, and its last scan is recent and did not fail on every image.",
    why="An image that was clean when it was pulled gains known flaws with each week. A scanner runs as root, too.",
    remedy=f"Set image_scan_source and run harden. `journalctl -u {UNIT}` has the scan's log.",
    controls=(*SCANNING, "NIST CM-14"),
    site_variable=SOURCE,
)
def scanning(probes: Evidence, policy: Policy) -> Verdict:
    _observed(probes)
    if not policy[SOURCE]:
        return failed("no image is scanned")
    if policy[SOURCE] == "clair":
        raise NotApplicable("the site's Clair scans the images")
    scanner = _scanned(probes, policy, "scanner")["scanner"]
    if not scanner:
        return failed("Trivy is not set up")
    faults = {
        f"Trivy {scanner['version']} is not the pinned one": not is_pinned(
            scanner, policy["image_scan_trivy_version"], policy["image_scan_trivy_sha256"]
        ),
        "Trivy was altered after it was installed": not scanner["is_intact"],
        "its advisories are not from where the policy says": scanner["server"] != policy["image_scan_server"],
        f"{UNIT}.timer does not run": not scanner["is_scheduled"],
    }
    if any(faults.values()):
        return failed("; ".join(fault for fault, is_so in faults.items() if is_so))
    last = scanner["last_scan"]
    if not last:
        # Not pending: `upgrade` would drain and reboot the node for it.
        return unknown("the first scan has not ended")
    ended = moment(last["finished"])
    if last["error"]:
        return failed(f"the scan of {ended[:10]} failed: {last['error']}")
    is_recent = _days_since(ended, policy) <= policy["image_scan_max_age_days"]
    seen = f"Trivy {scanner['version']} last scanned on {ended[:10]}"
    seen += f", and failed on {last['failed']} of {last['images']} images" * bool(last["failed"])
    if is_recent and last["gaps"]:
        return unknown(f"{seen}; {some(last['gaps'])}")
    return passed_if(is_recent, seen)


@check(
    "image.database",
    "The scanner's advisories are recent",
    "medium",
    DRIVER,
    expected="The vulnerability database is no older than image_scan_max_age_days.",
    why="A scan knows nothing that came out after its database was built.",
    remedy="Bring the site's copy of the database, its Trivy server or its Clair up to date.",
    controls=(*SCANNING, "NIST SI-5"),
    site_variable=SOURCE,
)
def database(probes: Evidence, policy: Policy) -> Verdict:
    found = _scanned(probes, policy, "results")
    updated: str | None
    if policy[SOURCE] == "clair":
        updated = probes["clair"]["database"]
    elif policy[SOURCE] == "server":
        updated = last["database"] if (scanner := found["scanner"]) and (last := scanner["last_scan"]) else None
    else:
        updated = found["offline_database"]
    if not updated:
        return unknown("there is no vulnerability database")
    days = _days_since(updated, policy)
    return passed_if(days <= policy["image_scan_max_age_days"], f"the database is of {updated[:10]}, {days} days old")


def _is_actionable(group: Group, policy: Policy) -> bool:
    return bool(group["has_fix"] or policy["image_scan_count_unfixed"])


def _counted(result: Result, policy: Policy) -> list[Group]:
    least = SEVERITIES.index(policy["image_scan_severity"])
    return [
        group
        for group in result["found"]
        if SEVERITIES.index(group["severity"]) >= least and _is_actionable(group, policy)
    ]


def _offence(groups: list[Group]) -> str:
    counts = {name: sum(each["count"] for each in groups if each["severity"] == name) for name in reversed(SEVERITIES)}
    examples = [name for group in groups for name in group["examples"]][:3]
    return f"{', '.join(f'{count} {name}' for name, count in counts.items() if count)} ({', '.join(examples)})"


def _doubt(result: Result, policy: Policy) -> str | None:
    """Why it proves nothing that an image has no finding."""
    if result["blind_spot"]:
        return result["blind_spot"]
    if result["skipped_java"]:
        return "its Java archives were skipped, for want of Trivy's Java database"
    if not result["database"]:
        return "the age of its advisories is not known"
    if _days_since(result["database"], policy) > policy["image_scan_max_age_days"]:
        return f"its advisories are of {result['database'][:10]}" + f": {result['error']}" * bool(result["error"])
    if result["error"]:
        return f"its last scan failed: {result['error']}"
    # Clair rates none of Alpine's advisories, and any of them may be critical.
    unrated = [each for each in result["found"] if each["severity"] == "unrated" and _is_actionable(each, policy)]
    return f"{_offence(unrated)} may be serious" if unrated else None


def _left_aside(results: list[Result], ignored: int, policy: Policy) -> str:
    least = SEVERITIES.index(policy["image_scan_severity"])
    groups = [group for result in results for group in result["found"]]
    counts = {
        "with no fix": sum(each["count"] for each in groups if SEVERITIES.index(each["severity"]) >= least),
        "unrated": sum(each["count"] for each in groups if each["severity"] == "unrated"),
        "accepted": sum(result["accepted"] for result in results),
        "ignored images": ignored,
        "third parties' system packages": sum(result.get("third_party", 0) for result in results),
        "images' own systems (no operating system recognised)": sum(result["no_system"] for result in results),
    }
    aside = [f"{count} {what}" for what, count in counts.items() if count]
    return f"; not counted: {', '.join([*aside, 'any packages of conda'])}"


@check(
    "image.vulnerabilities",
    "No image has a serious known vulnerability",
    "high",
    DRIVER,
    expected="Every image was scanned with recent advisories, and has none at image_scan_severity or above that has a fix.",
    why="A flaw in a served model's image is the usual first step, and from a GPU container the driver is within reach.",
    remedy="Build or pull the image again, or remove it. List a finding that does not apply in image_scan_accepted.",
    controls=(*SCANNING, "NIST SI-2", "HIPAA 164.308(a)(5)(ii)(B)"),
    site_variable=SOURCE,
)
def vulnerabilities(probes: Evidence, policy: Policy) -> Verdict:
    found = _scanned(probes, policy, "results")
    by_id = probes["clair"]["results"] if policy[SOURCE] == "clair" else found["results"]
    offences, doubts, results = [], list(found["gaps"]), []
    for image in found["images"]:
        name = (image["names"] or [image["id"][:19]])[0]
        try:
            results.append(by_id[image["id"]])
            if groups := _counted(results[-1], policy):
                offences.append((-SEVERITIES.index(groups[0]["severity"]), f"{name} has {_offence(groups)}"))
            elif doubt := _doubt(results[-1], policy):
                doubts.append(f"{name}: {doubt}")
        except Unreadable as error:
            doubts.append(f"{name}: {error}")
    if offences:
        return failed(
            some([text for _rank, text in sorted(offences)], 8) + f"; unknown: {some(doubts, 3)}" * bool(doubts)
        )
    if doubts:
        return unknown(some(doubts))
    if not results:
        raise NotApplicable("the host has no image" + ", apart from ignored ones" * bool(found["ignored"]))
    oldest = min(filter(None, (result["database"] for result in results)))[:10]
    return passed(
        f"none in {len(results)} images, by advisories of {oldest}{_left_aside(results, found['ignored'], policy)}"
    )
