"""The frameworks that checks are mapped to, and what the evidence shows for each control. The mappings are model-labelled."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ...module_utils._core.text import version_key
from .._policy.values import nearest
from . import tailorings
from .base import STATUSES, Check


class Framework(NamedTuple):
    name: str
    # The form of a control's id.
    ids: str
    # What the framework also asks for, of which no audit of a host gives evidence.
    beyond_a_host: dict[str, str]
    # What a reader must know of its mapping.
    caveat: str = ""


# By the prefix that a check's `controls` give.
FRAMEWORKS = {
    "NIST": Framework(
        "NIST SP 800-53 rev. 5",
        r"(A[CTU]|C[AMP]|I[AR]|M[AP]|P[ELMST]|RA|S[ACIR])-[1-9][0-9]?(\([1-9][0-9]?\))?",
        {
            "The first control of each family": "Written policy and procedures",
            "AT, PS": "Training, and the screening and dismissal of staff",
            "CA, PL, PM, RA-3": "Authorisation, plans, the security programme and the assessment of risk",
            "CP, IR": "Backups, recovery, and the response to an incident",
            "AU-6, AU-11": "That someone reads the logs, and how long they are kept elsewhere",
            "MA, MP-6, PE": "Maintenance, the disposal of media, and the building",
            "PT": "Why personal data is processed, and on what authority",
            "SA, SR": "How systems are bought and built, and their suppliers",
        },
    ),
    "HIPAA": Framework(
        "HIPAA Security Rule",
        r"164\.3[01][0-9](\([a-z]\)(\([1-9]\)(\([ivx]{1,4}\)(\([A-Z]\))?)?)?)?",
        {
            "164.308(a)(1)(ii)(A)": "The risk analysis, to which this report's ranking is only an input",
            "164.308(a)(1)(ii)(C), (D)": "Sanctions, and that someone reviews the logs",
            "164.308(a)(2), (3), (5)": "The security official, the clearance of staff, and their training",
            "164.308(a)(6), (7)": "Incident procedures, backups and the contingency plan",
            "164.308(b)": "Contracts with business associates",
            "164.310": "The building, workstations, and the disposal of media",
            "164.312(b)": "Who read which patient's record: reads of data are not audited",
            "164.312(e)": "Traffic to shared storage, and any encryption by the network itself",
            "164.316": "Written policies, and their keeping for six years",
        },
    ),
    "GDPR": Framework(
        "GDPR",
        r"[1-9][0-9]?(\([1-9][0-9]?\))?(\([a-z]\))?",
        {
            "5, apart from (1)(f)": "Lawfulness, purpose, minimisation, accuracy and time limits",
            "25": "Whether a job processes only the data that it needs",
            "32(1)(a)": "Pseudonymisation, and encryption on shared storage",
            "32(1)(c)": "That data can be restored after an incident",
            "33": "That a breach is notified in time",
        },
    ),
    "CIS Docker": Framework(
        "CIS Docker Benchmark 1.6.0",
        r"[1-7](\.[1-9][0-9]?){1,2}",
        {
            "4": "How images are built",
            "6": "How images and containers are kept from piling up",
            "Others of 1, 2, 3, 5 and 7": "A host could show these, but this audit does not examine them",
        },
    ),
}
# No check names these, so they have no form of id.
DERIVED = {
    tailorings.CUI: Framework(
        "NIST SP 800-171 rev. 3",
        "",
        {
            "03.02, 03.09": "Training, and the screening and dismissal of staff",
            "03.03.05, 03.03.06": "That someone reviews the logs",
            "03.06": "The response to an incident",
            "03.07, 03.08, 03.10": "Maintenance, the handling of media, backups, and the building",
            "03.11.01, 03.12, 03.15": "The assessment of risk and of the controls, plans, and written policy",
            "03.13.11": "Whether the cryptography is FIPS-validated",
            "03.16, 03.17": "How systems are bought and built, and their suppliers",
        },
        "A check bears on a requirement if it names one of the SP 800-53 controls that NIST gives as its source. "
        "The values that an agency sets for a requirement's parameters are not examined.",
    ),
    tailorings.HPC: Framework(
        "NIST SP 800-234, the HPC overlay",
        "",
        {
            "The 60 tailored controls": "The overlay's own guidance for each zone, which this report does not reflect",
            **FRAMEWORKS["NIST"].beyond_a_host,
        },
        "These are the controls of the overlay's set, which is the moderate baseline of SP 800-53B and AC-10. "
        "They are judged as in SP 800-53, so this shows nothing of how the overlay tailors them.",
    ),
}
SHOWN = {"NIST": FRAMEWORKS["NIST"], **DERIVED, **FRAMEWORKS}
TITLES = {
    "NIST AC-2": "Account Management",
    "NIST AC-2(3)": "Disable Accounts",
    "NIST AC-3": "Access Enforcement",
    "NIST AC-4": "Information Flow Enforcement",
    "NIST AC-6": "Least Privilege",
    "NIST AC-6(2)": "Non-privileged Access for Nonsecurity Functions",
    "NIST AC-6(5)": "Privileged Accounts",
    "NIST AC-6(10)": "Prohibit Non-privileged Users from Executing Privileged Functions",
    "NIST AC-12": "Session Termination",
    "NIST AC-17": "Remote Access",
    "NIST AC-17(2)": "Protection of Confidentiality and Integrity Using Encryption",
    "NIST AU-2": "Event Logging",
    "NIST AU-3": "Content of Audit Records",
    "NIST AU-4": "Audit Log Storage Capacity",
    "NIST AU-4(1)": "Transfer to Alternate Storage",
    "NIST AU-5": "Response to Audit Logging Process Failures",
    "NIST AU-8": "Time Stamps",
    "NIST AU-9": "Protection of Audit Information",
    "NIST AU-9(2)": "Store on Separate Physical Systems or Components",
    "NIST AU-12": "Audit Record Generation",
    "NIST CA-7": "Continuous Monitoring",
    "NIST CM-2": "Baseline Configuration",
    "NIST CM-3": "Configuration Change Control",
    "NIST CM-5": "Access Restrictions for Change",
    "NIST CM-6": "Configuration Settings",
    "NIST CM-7": "Least Functionality",
    "NIST CM-8": "System Component Inventory",
    "NIST CM-8(3)": "Automated Unauthorized Component Detection",
    "NIST CM-12": "Information Location",
    "NIST CM-14": "Signed Components",
    "NIST CP-9": "System Backup",
    "NIST IA-2": "Identification and Authentication (Organizational Users)",
    "NIST IA-2(1)": "Multi-factor Authentication to Privileged Accounts",
    "NIST IA-2(2)": "Multi-factor Authentication to Non-privileged Accounts",
    "NIST IA-2(8)": "Access to Accounts — Replay Resistant",
    "NIST IA-3": "Device Identification and Authentication",
    "NIST IA-5": "Authenticator Management",
    "NIST IA-5(2)": "Public Key-based Authentication",
    "NIST MP-7": "Media Use",
    "NIST RA-5": "Vulnerability Monitoring and Scanning",
    "NIST SA-9": "External System Services",
    "NIST SA-22": "Unsupported System Components",
    "NIST SC-4": "Information in Shared System Resources",
    "NIST SC-5": "Denial-of-service Protection",
    "NIST SC-6": "Resource Availability",
    "NIST SC-7": "Boundary Protection",
    "NIST SC-7(10)": "Prevent Exfiltration",
    "NIST SC-8": "Transmission Confidentiality and Integrity",
    "NIST SC-8(1)": "Cryptographic Protection",
    "NIST SC-12": "Cryptographic Key Establishment and Management",
    "NIST SC-12(1)": "Availability",
    "NIST SC-13": "Cryptographic Protection",
    "NIST SC-23": "Session Authenticity",
    "NIST SC-26": "Decoys",
    "NIST SC-28": "Protection of Information at Rest",
    "NIST SC-28(1)": "Cryptographic Protection",
    "NIST SC-39": "Process Isolation",
    "NIST SC-41": "Port and I/O Device Access",
    "NIST SI-2": "Flaw Remediation",
    "NIST SI-4": "System Monitoring",
    "NIST SI-4(4)": "Inbound and Outbound Communications Traffic",
    "NIST SI-5": "Security Alerts, Advisories, and Directives",
    "NIST SI-7": "Software, Firmware, and Information Integrity",
    "NIST SI-7(1)": "Integrity Checks",
    "NIST SI-7(9)": "Verify Boot Process",
    "NIST SI-7(10)": "Protection of Boot Firmware",
    "NIST SI-16": "Memory Protection",
    "NIST SR-11": "Component Authenticity",
    "HIPAA 164.308(a)(1)(ii)(B)": "Risk management",
    "HIPAA 164.308(a)(3)(ii)(C)": "Termination procedures",
    "HIPAA 164.308(a)(4)(ii)(B)": "Access authorization",
    "HIPAA 164.308(a)(4)(ii)(C)": "Access establishment and modification",
    "HIPAA 164.308(a)(5)(ii)(B)": "Protection from malicious software",
    "HIPAA 164.308(a)(8)": "Evaluation",
    "HIPAA 164.310(d)(1)": "Device and media controls",
    "HIPAA 164.310(d)(2)(iii)": "Accountability",
    "HIPAA 164.312(a)(1)": "Access control",
    "HIPAA 164.312(a)(2)(i)": "Unique user identification",
    "HIPAA 164.312(a)(2)(ii)": "Emergency access procedure",
    "HIPAA 164.312(a)(2)(iv)": "Encryption and decryption",
    "HIPAA 164.312(b)": "Audit controls",
    "HIPAA 164.312(c)(1)": "Integrity",
    "HIPAA 164.312(d)": "Person or entity authentication",
    "HIPAA 164.312(e)(1)": "Transmission security",
    "HIPAA 164.312(e)(2)(ii)": "Encryption",
    "GDPR 5(1)(f)": "Integrity and confidentiality",
    "GDPR 25": "Data protection by design and by default",
    "GDPR 32(1)(a)": "Pseudonymisation and encryption",
    "GDPR 32(1)(b)": "Ongoing confidentiality, integrity, availability and resilience",
    "GDPR 32(1)(c)": "Restoring availability and access",
    "GDPR 32(1)(d)": "Regular testing of the measures",
}


def split(control: str) -> tuple[str, str]:
    """The framework's prefix, and the id within it."""
    framework, _space, identifier = control.rpartition(" ")
    return framework, identifier


def is_well_formed(control: str) -> bool:
    framework, identifier = split(control)
    return framework in FRAMEWORKS and bool(re.fullmatch(FRAMEWORKS[framework].ids, identifier))


def nearest_control(control: str) -> str:
    """The same id as its framework writes it, or else the nearest that a check has."""
    identifier = re.sub(r"(?<![0-9])0+(?=[0-9])", "", split(control.replace(" (", "("))[1])
    spellings = (identifier, identifier.lower(), re.sub(r"^([A-Z]{2})_?(?=[0-9])", r"\1-", identifier.upper()))
    same = list(filter(is_well_formed, (f"{name} {each}" for name in FRAMEWORKS for each in spellings)))
    return nearest(control, same or [*TITLES, "CIS Docker 2.2"])


def oscal_id(identifier: str) -> str:
    return identifier.lower().replace("(", ".").removesuffix(")")


def _order(control: str) -> tuple[int, list[tuple[tuple[int, ...], str]]]:
    framework, identifier = split(control)
    return list(SHOWN).index(framework), [(version_key(part), part) for part in re.findall(r"\w+", identifier)]


def _with_derived(controls: tuple[str, ...]) -> list[str]:
    of_nist = [identifier for framework, identifier in map(split, controls) if framework == "NIST"]
    return [*controls, *(each for identifier in of_nist for each in tailorings.derived_from(identifier))]


@functools.cache
def borne_on(controls: tuple[str, ...]) -> list[str]:
    """A control includes its enhancements, as a rule does its paragraphs: IA-2(1) bears on IA-2."""
    named = _with_derived(controls)
    parents = (control[: found.start()] for control in named for found in re.finditer(r"\(", control))
    return list(dict.fromkeys([*named, *parents]))


@functools.lru_cache(maxsize=256)
def worst_by_control(checks: tuple[Check, ...], results: tuple[str, ...], order: tuple[str, ...]) -> dict[str, str]:
    """For one host, which has a result for each check. `order` has the worst first."""
    by_result: dict[str, list[str]] = {result: [] for result in reversed(order)}
    for check, result in zip(checks, results):
        by_result[result] += borne_on(check.controls)
    return {control: result for result, each in by_result.items() for control in each}


def _title(control: str, checks: list[Check]) -> str:
    framework, identifier = split(control)
    if framework == tailorings.CUI:
        return tailorings.REQUIREMENTS[identifier][0]
    # The benchmark's own titles are not ours to copy.
    if framework.startswith("CIS"):
        return checks[0].title
    return TITLES.get(f"NIST {identifier}" if framework == tailorings.HPC else control, "")


def described(checks: Iterable[Check], is_shown: Callable[[Check], bool]) -> dict[str, dict[str, Any]]:
    """The controls that these checks give evidence on, in order."""
    by_control: dict[str, list[Check]] = {}
    named: set[str] = set()
    for check in checks:
        named.update(_with_derived(check.controls))
        for control in borne_on(check.controls):
            by_control.setdefault(control, []).append(check)
    return {
        control: {
            "framework": split(control)[0],
            "id": split(control)[1],
            "title": _title(control, own),
            "checks": list(dict.fromkeys(check.id for check in own)),
        }
        for control, own in sorted(by_control.items(), key=lambda item: _order(item[0]))
        # Its enhancements alone would flatter a control, and so would some of its checks.
        if control in named and all(map(is_shown, own))
    }


class Tally:
    """Counts hosts by their worst status for each control, one host at a time."""

    def __init__(self) -> None:
        self.checks: dict[Check, None] = {}
        self.hosts: Counter[tuple[str, str]] = Counter()

    def add(self, checks: list[Check], statuses: Mapping[str, str]) -> None:
        """A check of the host's that is not in `statuses` is unknown."""
        self.checks.update(dict.fromkeys(checks))
        results = tuple([statuses.get(check.id, "unknown") for check in checks])
        self.hosts.update(worst_by_control(tuple(checks), results, STATUSES).items())

    def result(self, is_shown: Callable[[Check], bool]) -> list[dict[str, Any]]:
        return [
            {
                **about,
                "hosts": {status: self.hosts[control, status] for status in STATUSES if self.hosts[control, status]},
            }
            for control, about in described(self.checks, is_shown).items()
        ]
