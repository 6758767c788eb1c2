"""The certificate that the collection's services present."""

from __future__ import annotations

from ...module_utils.text import some
from .base import REMOTE_API, NotApplicable, Policy, Probes, Verdict, check, failed, passed_if

# harden renews with a third left, so less than this means that it has missed its turn.
OVERDUE_WITH_LEFT = 1 / 6
DAY = 24 * 3600


@check(
    "tls.host_certificate",
    "The host's certificate is sound and renewed in time",
    "medium",
    REMOTE_API,
    expected="It leads to the site's CA, matches a key that others cannot read, and has a sixth of its life left.",
    why="When it ends, logs stop reaching the SIEM, and nobody can scrape the host or use its Docker API.",
    remedy="Run harden, which renews it with a third of its life left. Schedule harden often enough for that.",
    controls=("NIST SC-8(1)", "NIST SC-12", "HIPAA 164.312(e)(2)(ii)", "GDPR 32(1)(a)"),
    enforced_by="gpusec_tls_ca_file",
)
def host_certificate(probes: Probes, policy: Policy) -> Verdict:
    if not policy["gpusec_tls_ca_file"]:
        raise NotApplicable("gpusec_tls_ca_file is not set, so no service of the collection uses a certificate")
    found = probes["host_certificate"]
    if not found:
        return failed("the host has none")
    if found["fault"]:
        return failed(f"a peer would refuse it: {found['fault']}")
    if found["key_is_open"]:
        return failed("its key is open to other accounts")
    left = f"{found['left'] / DAY:.1f} of {found['life'] / DAY:.0f} days left, for {some(found['names'])}"
    return passed_if(found["left"] >= found["life"] * OVERDUE_WITH_LEFT, left)
