"""The check that someone can still get in."""

from __future__ import annotations

from ....module_utils._core.access import entry
from ..._judge.base import REMOTE_API, NotApplicable, Policy, Probes, Verdict, check, failed, passed
from ..._policy import roster


@check(
    "access.admin_login",
    "An admin and the break-glass account can get in",
    "high",
    REMOTE_API,
    expected="sshd, PAM and sudo let an admin of the roster, and the break-glass account, log in and become root.",
    why="With passwords off, a host that no admin can enter is repaired only at its console, or by a reinstall.",
    remedy="Fix the cause that is named, on the host or in gpusec_people, and run harden.",
    controls=("NIST AC-2", "HIPAA 164.312(a)(2)(ii)", "GDPR 32(1)(b)"),
    enforced_by="gpusec_people",
)
def admin_login(probes: Probes, policy: Policy) -> Verdict:
    if not roster.accounts(policy):
        raise NotApplicable("there is no roster")
    survey = probes["entry"]
    if not survey["has_sshd"]:
        raise NotApplicable("sshd is neither installed nor running")
    if found := entry.problems(survey):
        return failed("; ".join(found))
    able = [name for kind in ("admins", "break_glass") for name, why in survey[kind].items() if not why]
    return passed(f"{' and '.join(able)} can")
