"""Narrowing a report to one question: gpusec_report_only."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from .._core.errors import Invalid
from .._policy.values import nearest
from .._policy.waivers import REACHABLE
from . import controls
from .base import NEEDS_ATTENTION, Check
from .catalogue import CHECKS
from .findings import Finding

# Each topic is a list of other terms.
TOPICS = {
    "encryption": ("luks", "NIST SC-8", "NIST SC-8(1)", "NIST SC-12", "NIST SC-13", "NIST SC-28", "NIST SC-28(1)"),
    "mfa": ("NIST IA-2(1)", "NIST IA-2(2)"),
    "advisories": ("*advisor*",),
}
CVE = re.compile(r"CVE-[0-9]{4}-[0-9]{4,}", re.IGNORECASE)
CUT_SHORT = re.compile(r" and [0-9]+ more\b")
# The table of advisories has only some of a bulletin's CVEs.
MAY_HAVE_OTHERS = re.compile(rf"{CUT_SHORT.pattern}|\bothers of bulletin ")


def _names(check: Check) -> list[str]:
    named = controls.borne_on(check.controls)
    return [name.lower() for name in (check.id, check.area, *named, *(controls.split(each)[1] for each in named))]


def _is_named(check: Check, term: str) -> bool:
    return any(fnmatchcase(name, each.lower()) for each in TOPICS.get(term.lower(), (term,)) for name in _names(check))


class Selection:
    """With no terms, everything. Whether each host answered is always part of the answer."""

    def __init__(self, terms: Iterable[str] = (), cut_off: str = "") -> None:
        """Ansible cuts `-e 'gpusec_report_only=NIST IA-2'` at the space. `cut_off` is what it had left over."""
        self.terms = list(terms)
        if cut_off and self.terms and self.terms[-1].upper() in (name.split()[0] for name in controls.SHOWN):
            self.terms[-1:] = map(str.strip, f"{self.terms[-1]} {cut_off}".split(","))
        self.cves = {term.upper() for term in self.terms if CVE.fullmatch(term)}
        self.advisory_checks = {name for name, each in CHECKS.items() if self.cves and _is_named(each, "advisories")}
        self.shows = functools.cache(self._shows)

    def _shows(self, check: Check) -> bool:
        return not self.terms or check.id == REACHABLE or any(_is_named(check, term) for term in self.terms)

    def require_matched(self, checks: Collection[Check]) -> None:
        """`checks` are those of all the hosts, since a site's own may be only one's."""
        for term in self.terms:
            if not CVE.fullmatch(term) and not any(_is_named(check, term) for check in checks):
                known = {*TOPICS, *(name for check in checks for name in _names(check))}
                raise Invalid(
                    f"gpusec_report_only has {term[:80]!r}, which matches no check. Did you mean {nearest(term[:80].lower(), known)}?"
                )

    def require_known(self, tables: Iterable[Path]) -> None:
        """A CVE that no table of advisories has would seem to hit no host."""
        texts = [table.read_text(errors="replace") for table in tables] if self.cves else []
        absent = sorted(self.cves - {cve for text in texts for cve in CVE.findall(text)})
        if texts and absent:
            raise Invalid(
                f"The table of advisories does not have {', '.join(absent)}. Name a newer one in gpusec_advisories_file."
            )

    def keeps(self, check: Check, finding: Finding) -> bool:
        if self.shows(check):
            return True
        if finding["check"] not in self.advisory_checks:
            return False
        status = finding["waiver"]["evaluated"] if finding["waiver"] else finding["status"]
        # A host stays in unless the evidence rules the CVE out.
        may_hide_it = status == "unknown" or MAY_HAVE_OTHERS.search(finding.in_full)
        # One that passes may name flaws that have no fix yet.
        named = {*CVE.findall(finding.in_full)}
        return bool((status in NEEDS_ATTENTION or named) and (may_hide_it or self.cves & named))
