"""Whether the host could be audited at all."""

from __future__ import annotations

from .base import REMOTE_API, Policy, Probes, Verdict, check, failed, passed, unknown


@check(
    "host.reachable",
    "The host answered the audit",
    "critical",
    REMOTE_API,
    expected="The host returns its evidence, and that is no older than gpusec_evidence_max_age_hours.",
    why="Nothing is known of a host that did not answer, so no other check stands for it.",
    remedy="Fix the cause that is shown. The audit needs SSH, sudo, and Python 3.9 or later.",
    controls=("NIST CA-7", "HIPAA 164.308(a)(8)", "GDPR 32(1)(d)"),
)
def reachable(record: Probes, _policy: Policy) -> Verdict:
    """Alone among the checks, it reads the whole record: there may be no probes."""
    if record.get("stale"):
        return unknown(record["stale"])
    if record["probes"] is not None:
        return passed("it answered")
    return failed(record["error"]) if record["refused"] else unknown(record["error"])
