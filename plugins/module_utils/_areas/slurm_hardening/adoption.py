"""pam_slurm_adopt in sshd's PAM stack: what a host has, and the files by which the role sets it."""

from __future__ import annotations

import re

from ..._core.access import pam, pam_files
from ..._core.access.entry import ANYWHERE
from ..._core.host import Host
from ..._core.ssh.daemon import STRANGER, Sshd
from .evidence import Adoption

STACK = f"{pam_files.FOLDER}/sshd"
JOB_SESSION = f"{pam_files.FOLDER}/gpusec-job-session"
BLOCK = re.compile(r"(?ms)^# BEGIN gpusec\.hardening slurm\n.*?^# END gpusec\.hardening slurm\n")
MODULE, LOGIND = "pam_slurm_adopt.so", "pam_systemd.so"
# A site exempts its admins with one of these. Any other rule that ends the stack lets ordinary users past.
EXEMPTING = (
    "pam_access.so",
    "pam_listfile.so",
    "pam_succeed_if.so",
    "pam_wheel.so",
    "pam_rootok.so",
    "pam_usertype.so",
)


def sites_rules(host: Host, kind: str) -> list[pam_files.Rule]:
    return list(pam_files.rules_in(host, BLOCK.sub("", host.read(STACK) or ""), kind))


def job_session(host: Host) -> str:
    """The site's session rules less pam_systemd, which would take the login out of its job again. Empty if that is not among them."""
    rules = sites_rules(host, "session")
    # Something stands in its place, since other rules jump by counting.
    lines = ["session optional pam_permit.so" if each.module == LOGIND else each.text for each in rules]
    return "\n".join(lines) if any(each.module == LOGIND for each in rules) else ""


def _leaves_the_job(host: Host) -> bool:
    if host.real_path("/etc/systemd/system/systemd-logind.service") == "/dev/null":
        return False
    is_ours = any(each.module == JOB_SESSION.rpartition("/")[2] for each in pam_files.stack(host, STACK, "session"))
    rules = pam_files.stack(host, JOB_SESSION if is_ours else STACK, "session")
    rules += [
        rule for each in rules if each.control == "substack" for rule in pam_files.stack(host, each.module, "session")
    ]
    return any(each.module == LOGIND for each in rules)


def describe(host: Host) -> Adoption | None:
    """None with no sshd."""
    sshd = Sshd(host)
    if not sshd.is_present():
        return None
    settings = sshd.settings(STRANGER, ANYWHERE)
    service = settings.get("pamservicename", "sshd")
    rules = pam_files.stack(host, service, "account")
    place = next((index for index, each in enumerate(rules) if each.module == MODULE), None)
    if place is None or settings.get("usepam") != "yes":
        return {"is_set": False}
    copy, wanted = host.read(JOB_SESSION), job_session(host)
    return {
        "is_set": True,
        "has_module": pam.has_module(host, MODULE) or "/" in rules[place].text.split(MODULE)[0],
        "options": dict(
            each.lower().partition("=")[::2] for each in rules[place].arguments if each.startswith("action_")
        ),
        "passed_by": [each.module for each in rules[:place] if each.ends_on_success and each.module not in EXEMPTING],
        # It has no job, so nothing is adopted by the question.
        "admits_nobody": not pam.refusal(host, service, "nobody", ANYWHERE),
        "is_interactive": settings.get("kbdinteractiveauthentication") == "yes",
        "leaves_the_job": _leaves_the_job(host),
        "is_stale": bool(copy and wanted and copy.partition("\n")[2] != f"{wanted}\n"),
    }
