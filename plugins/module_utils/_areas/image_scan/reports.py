"""Reading Trivy's and Clair's reports into one form."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from ..._core.host import Unreadable
from .evidence import Result

SEVERITIES = ("unrated", "low", "medium", "high", "critical")
EXAMPLES = 5
# Trivy lists the packages of other systems too, such as Fedora, but has no advisories for them.
COVERED_SYSTEMS = (
    *("alma", "alpine", "amazon", "azurelinux", "cbl-mariner", "centos", "chainguard", "debian", "echo", "minimos"),
    *("opensuse-leap", "opensuse-tumbleweed", "oracle", "photon", "redhat", "rocky", "slem", "sles", "ubuntu", "wolfi"),
)
NOTHING_KNOWN = "the scanner found no package that it knows"
NO_SYSTEM = "it has system packages, but the scanner does not know their distribution"
# Where Clair found a package of rpm, dpkg or apk.
SYSTEM_DATABASE = re.compile(r"(bdb|ndb|sqlite):|/?(var/lib/(rpm|dpkg)|(usr/)?lib/apk)\b")
# A vulnerability's name, its severity, and whether a fix exists.
Row = tuple[str, str, bool]


def _findings(rows: Iterable[Row]) -> list[Row]:
    """One row for a vulnerability however many packages have it, and the worst first."""
    rated = {(name, severity.lower(), has_fix) for name, severity, has_fix in rows}
    names = {"negligible": "low", "defcon1": "critical", **dict(zip(SEVERITIES, SEVERITIES))}
    merged: dict[str, tuple[int, bool]] = {}
    for name, severity, has_fix in rated:
        rank, had_fix = merged.get(name, (0, False))
        merged[name] = (max(rank, SEVERITIES.index(names.get(severity, "unrated"))), had_fix or has_fix)
    ordered = sorted(merged.items(), key=lambda each: (-each[1][0], each[0]))
    return [(name, SEVERITIES[rank], has_fix) for name, (rank, has_fix) in ordered]


def _of_trivy(report: Mapping[str, Any]) -> dict[str, Any]:
    if report["SchemaVersion"] != 2:
        raise ValueError("its schema is not version 2")
    system, results = report.get("Metadata", {}).get("OS") or {}, report.get("Results") or []
    family, release = system.get("Family"), system.get("Name", "")
    blind_spot = None
    if family == "none":
        blind_spot = NO_SYSTEM
    elif not results:
        blind_spot = NOTHING_KNOWN
    elif family and family not in COVERED_SYSTEMS:
        blind_spot = f"Trivy has no advisories for {family}"
    elif family and not any(result.get("Class") == "os-pkgs" and result.get("Packages") for result in results):
        blind_spot = f"it is {family}, but its list of packages was removed"
    elif family == "debian" and not release[:1].isdigit():
        blind_spot = f"Trivy has no advisories for debian {release}"
    elif system.get("EOSL"):
        blind_spot = f"{family} {release} has ended, and gets no more advisories"
    found = (each for result in results for each in result.get("Vulnerabilities") or ())
    rows = ((each["VulnerabilityID"], each["Severity"], bool(each.get("FixedVersion"))) for each in found)
    packages = (each for result in results for each in result.get("Packages") or ())
    foreign = sum(each.get("Repository", {}).get("Class") == "third-party" for each in packages)
    return {"findings": _findings(rows), "blind_spot": blind_spot, "no_system": not family, "third_party": foreign}


def _clair_name(vulnerability: Mapping[str, Any]) -> str:
    """Some sources put a title after the id, and some give only a title, with the id in a link."""
    name, linked = vulnerability["name"], set(re.findall(r"CVE-[0-9]{4}-[0-9]+", vulnerability.get("links") or ""))
    identifier = re.match(r"[A-Z]{2,10}-[\w:-]*\w", name)
    return identifier[0] if identifier else linked.pop() if len(linked) == 1 else name[:200]


def _of_clair(report: Mapping[str, Any]) -> dict[str, Any]:
    listed = report["vulnerabilities"] or {}
    found = (listed[key] for keys in (report["package_vulnerabilities"] or {}).values() for key in keys)
    rows = ((_clair_name(each), each["normalized_severity"], bool(each.get("fixed_in_version"))) for each in found)
    places = (each["package_db"] for found_in in (report["environments"] or {}).values() for each in found_in)
    has_system_packages, has_system = any(map(SYSTEM_DATABASE.match, places)), bool(report["distributions"])
    blind_spot = None
    if not report["packages"]:
        blind_spot = NOTHING_KNOWN
    elif has_system_packages != has_system:
        blind_spot = NO_SYSTEM if has_system_packages else "its list of system packages was removed"
    return {
        "findings": _findings(rows),
        "blind_spot": blind_spot,
        "no_system": not has_system,
        "manifest": report["manifest_hash"],
    }


def _parsed(text: str, read: Callable[[Any], dict[str, Any]], scanner: str) -> dict[str, Any]:
    try:
        return read(json.loads(text))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise Unreadable(f"it is no report of {scanner} ({type(error).__name__}: {str(error)[:100]})") from error


def parse_trivy(text: str) -> dict[str, Any]:
    """`findings`; `blind_spot`, why having none would prove nothing; and `no_system`, as in a scratch image."""
    return _parsed(text, _of_trivy, "Trivy")


def parse_clair(text: str) -> dict[str, Any]:
    """The same of Clair 4's vulnerability report, and the `manifest` that it is about."""
    return _parsed(text, _of_clair, "Clair 4")


def summary(result: Mapping[str, Any], accepted: Collection[str]) -> Result:
    """What the evidence keeps, since one image can have thousands of findings."""
    groups: dict[tuple[str, bool], list[str]] = {}
    for name, severity, has_fix in result["findings"]:
        if name not in accepted:
            groups.setdefault((severity, has_fix), []).append(name)
    return {
        "found": [
            {"severity": severity, "has_fix": has_fix, "count": len(names), "examples": names[:EXAMPLES]}
            for (severity, has_fix), names in groups.items()
        ],
        "accepted": len(result["findings"]) - sum(map(len, groups.values())),
        "blind_spot": result["blind_spot"],
        "no_system": result.get("no_system", False),
        "third_party": result.get("third_party", 0),
        "database": result["database"],
        "skipped_java": result.get("skipped_java", False),
        "error": result.get("error"),
    }
