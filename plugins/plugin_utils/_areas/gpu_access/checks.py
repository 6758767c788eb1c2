"""Checks that compare the host's accounts, keys and groups with the roster."""

from __future__ import annotations

import datetime
from typing import Any

from ....module_utils._areas.directory import evidence as of_directory
from ....module_utils._areas.gpu_access import evidence
from ....module_utils._areas.ssh_mfa import evidence as of_sshd
from ....module_utils._areas.ssh_mfa.evidence import key_place
from ....module_utils._core.access import entry
from ....module_utils._core.access.accounts import ROLE_GROUPS, groups_for
from ....module_utils._core.text import some
from ..._judge.access_review import admits_strangers
from ..._judge.base import (
    DRIVER,
    REMOTE_API,
    NotApplicable,
    NotExamined,
    Policy,
    Verdict,
    check,
    failed,
    none_of,
    passed,
    unknown,
)
from ..._policy import lockout, roster
from ..._policy.commands import declared_commands

WARNING_DAYS = 30
RESTING_ON = {
    "roster_names": ("access.sudo",),
    "declared": ("access.sudo", "access.root_equivalents"),
    "entrants": ("access.admin_login",),
}
INCOMPLETE = "this evidence was collected before the audit covered {}; audit the host again"


class Evidence(evidence.Evidence, of_sshd.Evidence, of_directory.Evidence):
    """The keys are those that sshd would accept."""


def probe_settings(policy: Policy) -> dict[str, Any]:
    return {
        "roster_names": [each["name"] for each in roster.accounts(policy)],
        "declared": declared_commands(policy),
        "entrants": lockout.entrants(policy),
    }


def present_roster(probes: Evidence, policy: Policy) -> dict[str, dict[str, Any]]:
    """By name, less those who were offboarded on this host."""
    accounts = roster.accounts(policy)
    if not accounts:
        raise NotExamined("there is no roster")
    return {each["name"]: each for each in accounts if each["name"] not in probes["accounts"]["offboarded"]["people"]}


@check(
    "access.unknown_accounts",
    "The roster knows every account",
    "medium",
    REMOTE_API,
    expected="Each local account of a user, any with a password, and any second root, is in the roster, expired, or has no shell.",
    why="A forgotten account keeps its cron jobs, its sudo rules and its way in at the console.",
    remedy="Add it to gpusec_people, or run offboard with gpusec_offboard_person.",
    controls=(
        "NIST AC-2",
        "NIST AC-2(3)",
        "HIPAA 164.308(a)(3)(ii)(C)",
        "HIPAA 164.312(a)(2)(i)",
        "GDPR 32(1)(b)",
        "GDPR 5(1)(f)",
    ),
)
def unknown_accounts(probes: Evidence, policy: Policy) -> Verdict:
    known = present_roster(probes, policy)
    strangers = [name for name in probes["accounts"]["able_to_log_in"] if name not in known]
    if not strangers and "expired" not in probes["accounts"]:
        return unknown(INCOMPLETE.format("system accounts"))
    if strangers or not probes.get("directory", {"sources": []})["sources"]:
        return none_of(strangers, "it knows every local one")
    if admits_strangers(probes["sshd"]):
        return unknown(
            "sshd admits accounts of the directory that the roster need not know: with their groups in gpusec_groups, run harden"
        )
    return passed(
        f"it knows every local one, and of the directory's it admits {some(['its people', *roster.group_names(policy)])}"
    )


@check(
    "access.unknown_keys",
    "The roster knows every key",
    "high",
    REMOTE_API,
    expected="Each key that sshd would accept from outside the cluster is in its account's entry.",
    why="A key that nobody answers for is how a leaver or an intruder comes back.",
    remedy="Run harden, which leaves only the roster's keys in force. If a second SSH server is named, stop it or configure it yourself.",
    controls=(
        "NIST AC-2",
        "NIST IA-5",
        "HIPAA 164.308(a)(4)(ii)(C)",
        "HIPAA 164.312(d)",
        "GDPR 32(1)(b)",
        "GDPR 5(1)(f)",
    ),
    enforced_by="gpusec_people",
)
def unknown_keys(probes: Evidence, policy: Policy) -> Verdict:
    known = {
        (name, key["fingerprint"])
        for name, account in present_roster(probes, policy).items()
        for key in account["keys"]
    }
    held = probes["ssh_keys"]
    strange = [
        f"{key['fingerprint']} in {key_place(key)}"
        for name in held
        for key in held[name]
        if (name, key["fingerprint"]) not in known
    ]
    if strange:
        return failed(some(strange, 8))
    if "others" not in probes["sshd"]:
        return unknown(INCOMPLETE.format("every SSH server"))
    unread = [each["name"] for each in probes["sshd"]["others"] if "unexamined" in each]
    return unknown(f"the keys of {some(unread)} are not known") if unread else passed("it knows all that are in files")


@check(
    "access.expiry",
    "No credential has expired or is about to",
    "medium",
    REMOTE_API,
    expected=f"No account or key expires within {WARNING_DAYS} days, and the host's key files carry the roster's dates.",
    why="An expired key in the roster hides who really has access, and one about to expire stops a pipeline.",
    remedy="Renew the entry or remove it, and run harden.",
    controls=("NIST AC-2(3)", "NIST IA-5", "HIPAA 164.308(a)(4)(ii)(C)", "GDPR 32(1)(b)"),
    enforced_by="gpusec_people",
)
def expiry(probes: Evidence, policy: Policy) -> Verdict:
    today = policy["judged_on"]
    soon = (datetime.date.fromisoformat(today) + datetime.timedelta(WARNING_DAYS)).isoformat()
    offences: dict[str, None] = {}
    for name, account in present_roster(probes, policy).items():
        dates = {
            name: account["expires"],
            **{f"{name}'s key {key['fingerprint'][:15]}": key["expires"] for key in account["keys"]},
        }
        for what, date in dates.items():
            if date and date <= soon:
                offences[f"{what} {'expired' if date < today else 'expires'} on {date}"] = None
        due = {
            key["fingerprint"]: min(filter(None, (key["expires"], account["expires"])), default="")
            for key in account["keys"]
        }
        for key in probes["ssh_keys"].get(name, ()):
            if due.get(key["fingerprint"]) and key["expiry"] != due[key["fingerprint"]].replace("-", ""):
                offences[f"{key_place(key)} lacks the roster's expiry"] = None
    return none_of(list(offences), f"none within {WARNING_DAYS} days")


@check(
    "access.service_accounts",
    "Each service account has an owner and an end",
    "low",
    REMOTE_API,
    expected="Every service account has `owner`, and `expires` on itself or on each key.",
    why="Automation's keys need no token, and outlive the pipelines that they were made for.",
    remedy="Add both to its entry in gpusec_service_accounts, and run harden.",
    controls=("NIST AC-2", "HIPAA 164.308(a)(4)(ii)(B)"),
)
def service_accounts(probes: Evidence, policy: Policy) -> Verdict:
    services = [each for each in present_roster(probes, policy).values() if each["kind"] == "service"]
    if not services:
        raise NotApplicable("the roster has no service account")
    offences = [f"{each['name']} has no owner" for each in services if not each["owner"]]
    offences += [
        f"{each['name']} never expires"
        for each in services
        if not each["expires"] and (each["principals"] or not all(key["expires"] for key in each["keys"]))
    ]
    return none_of(offences, "each has both")


@check(
    "access.role_groups",
    "The role groups are as the roster says",
    "high",
    DRIVER,
    expected=f"{', '.join(ROLE_GROUPS.values())} hold the roster's people and nobody else.",
    why="A site's own file permissions, Slurm partitions and sudo rules rely on these groups.",
    remedy="Correct gpusec_people, and run harden.",
    controls=(
        "NIST AC-2",
        "NIST AC-3",
        "HIPAA 164.308(a)(4)(ii)(C)",
        "HIPAA 164.312(a)(1)",
        "GDPR 32(1)(b)",
        "GDPR 25",
    ),
    enforced_by="gpusec_people",
)
def role_groups(probes: Evidence, policy: Policy) -> Verdict:
    accounts, offences = present_roster(probes, policy), []
    for group in ROLE_GROUPS.values():
        members, wanted = (
            set(probes["accounts"]["groups"][group]),
            {name for name, each in accounts.items() if group in groups_for(each)},
        )
        offences += [f"{group} also has {some(sorted(members - wanted))}"] * bool(members - wanted)
        offences += [f"{group} lacks {some(sorted(wanted - members))}"] * bool(wanted - members)
    return none_of(offences, "they are")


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
def admin_login(probes: Evidence, policy: Policy) -> Verdict:
    if not roster.accounts(policy):
        raise NotExamined("there is no roster")
    survey = probes["entry"]
    if not survey["has_sshd"]:
        raise NotApplicable("sshd is neither installed nor running")
    if found := entry.problems(survey):
        return failed("; ".join(found))
    able = [name for name, why in {**survey["admins"], **survey["break_glass"]}.items() if not why]
    return passed(f"{' and '.join(able)} can")
