"""The certificate that the collection's services present."""

from __future__ import annotations

from ....module_utils._areas.gpusec_tls.evidence import Evidence
from ....module_utils._core.text import some
from ....module_utils._core.tls import pem
from ..._core.errors import Invalid
from ..._core.user_files import located, read_text
from ..._judge.base import REMOTE_API, NotApplicable, Policy, Verdict, check, failed, none_of, or_unknown, unknown

# harden renews with a third left, so less than this means that it has missed its turn.
OVERDUE_WITH_LEFT = 1 / 6
DAY = 24 * 3600


def _ca_digest(policy: Policy) -> str | None:
    """The digest of the roots that the host should trust."""
    try:
        name = policy["gpusec_tls_ca_file"]
        return pem.digest(read_text(located(name), "gpusec_tls_ca_file")) if name else None
    except Invalid:
        return None


def probe_settings(policy: Policy) -> dict[str, str | None]:
    return {"ca_digest": _ca_digest(policy)}


@check(
    "tls.host_certificate",
    "The host's certificate is sound and renewed in time",
    "medium",
    REMOTE_API,
    expected="It leads to the site's CA, matches a key that others cannot read, and has a sixth of its life left.",
    why="When it ends, logs stop reaching the SIEM, and nobody can scrape the host or use its Docker API.",
    remedy="Run harden, which renews it with a third of its life left. If it stays short, renew the issuer.",
    controls=("NIST SC-8(1)", "NIST SC-12", "HIPAA 164.312(e)(2)(ii)", "GDPR 32(1)(a)"),
    enforced_by="gpusec_tls_ca_file",
)
def host_certificate(probes: Evidence, policy: Policy) -> Verdict:
    if not policy["gpusec_tls_ca_file"]:
        raise NotApplicable("gpusec_tls_ca_file is not set, so no service of the collection uses a certificate")
    found = probes["host_certificate"]
    if found is None:
        return failed("the host has none")
    if found["fault"]:
        return failed(f"a peer would refuse it: {found['fault']}")
    if found["key_is_open"]:
        return failed("its key is open to other accounts")
    if found["trusts_the_site"] is None:
        return unknown("gpusec_tls_ca_file could not be read on the controller")
    if not found["trusts_the_site"]:
        return failed("the roots that it trusts are not those of gpusec_tls_ca_file")
    # A certificate ends with its issuer, so one that is near its own end gives ever shorter ones.
    life = max(found["life"], policy["gpusec_tls_days"] * DAY * bool(policy["gpusec_tls_issuer_file"]))
    left = f"{found['left'] / DAY:.1f} of {life / DAY:.0f} days left, for {some(found['names'])}"
    if found["left"] < life * OVERDUE_WITH_LEFT:
        return failed(left)
    return or_unknown(
        lambda: none_of([f"its key or its roots are open to {name}" for name in found["key_users"]], left)
    )
