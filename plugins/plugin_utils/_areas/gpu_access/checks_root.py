"""Checks on who can become root, by sudo or without it."""

from __future__ import annotations

import functools
import re
from collections import defaultdict

from ....module_utils._core.access import sudo_rights
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from ..._judge.base import (
    DRIVER,
    NotExamined,
    Policy,
    Verdict,
    check,
    failed,
    passed,
    unknown,
)
from ..._policy import roster
from ..._policy.commands import concealed, declared_commands, shown_rules
from .checks import INCOMPLETE, Evidence, present_roster


def _roles_by_group(probes: Evidence, policy: Policy) -> dict[str, set[str]]:
    if not policy["gpusec_groups"]:
        return {}
    members = roster.directory_members(
        policy, probes["directory"]["groups"], probes["accounts"]["offboarded"]["people"]
    )
    return {name: {each["role"] for each in groups} for name, groups in members.items()}


def _commands(rules: list[str], declared: list[str]) -> set[str]:
    """Less their run-as lists and tags, and those that a later rule takes back."""
    granted: set[tuple[str, str]] = set()
    for rule in shown_rules(rules, declared):
        run_as, sets_variables = rule.partition(")")[0], False
        for each in sudo_rights.entries(rule):
            tags = re.findall(r"(NO)?SETENV: ", each.prefix)
            sets_variables = not tags[-1] if tags else sets_variables
            if not each.prefix.endswith("!"):
                # LD_PRELOAD makes a shell of any command.
                granted.add((run_as, each.plain + " with any environment" * (sets_variables and each.plain != "ALL")))
            elif each.plain == "ALL" and "NOT" not in each.prefix:
                granted = {one for one in granted if run_as not in (one[0], "(ALL : ALL")}
    return {command for _run_as, command in granted}


def _sudo_rights(probes: Evidence, policy: Policy) -> tuple[dict[str, set[str]], dict[str, list[str]]]:
    """The commands of each account that can use them, and by cause the accounts for which sudo gave no answer."""
    declared, listed = declared_commands(policy), probes["sudo"]
    of_rules = functools.cache(lambda rules: _commands([*rules], declared))
    left_out = {"root", *probes["accounts"].get("expired", ())}
    rights, gaps = {}, defaultdict(list)
    for name in (name for name in listed if name not in left_out):
        try:
            rights[name] = of_rules(tuple(listed[name]))
        except Unreadable as error:
            gaps[str(error)].append(name)
    return rights, gaps


def _unanswered(gaps: dict[str, list[str]]) -> Verdict:
    return unknown("; ".join(f"{some(names, 3)}: {cause}" for cause, names in gaps.items()))


def _sudo_with_no_roster(probes: Evidence, policy: Policy) -> Verdict:
    """Only a roster says who should have it, but the account `nobody` has only what anyone has."""
    rights, gaps = _sudo_rights(probes, policy)
    able = [name for name, granted in rights.items() if "ALL" in granted]
    if "nobody" in able:
        return failed(
            f"even the account nobody may run everything, as may {some(sorted({*able} - {'nobody'}), 8) or 'root'}"
        )
    if gaps:
        return _unanswered(gaps)
    raise NotExamined(
        "there is no roster" + f" to say who should have sudo; {some(able, 8)} may run everything" * bool(able)
    )


@check(
    "access.sudo",
    "sudo grants only what the roster does",
    "high",
    DRIVER,
    expected="By `sudo --list`, admins may run everything, the roster's others only their own commands, and nobody else anything.",
    why="One stray rule or group makes a user root, whatever the roster says.",
    remedy="Run harden, and remove the site's own rule or the account's membership of sudo or wheel. Declare a rule that must stay in gpusec_service_accounts.",
    controls=(
        "NIST AC-6",
        "NIST AC-6(5)",
        "HIPAA 164.308(a)(4)(ii)(B)",
        "HIPAA 164.312(a)(1)",
        "GDPR 32(1)(b)",
        "GDPR 25",
    ),
    enforced_by="gpusec_people",
)
def sudo(probes: Evidence, policy: Policy) -> Verdict:
    if not roster.accounts(policy):
        return _sudo_with_no_roster(probes, policy)
    accounts, offences = present_roster(probes, policy), []
    rights, gaps = _sudo_rights(probes, policy)
    by_role = {"admin": {"ALL"}, "operator": set(map(concealed, policy["gpu_access_operator_commands"]))}
    of_groups = _roles_by_group(probes, policy)
    for name, granted in rights.items():
        account = accounts.get(name, roster.BLANK)
        roles = {account["role"], *of_groups.get(name, ())}
        allowed = set(map(concealed, account["sudo"])).union(*(by_role.get(role, ()) for role in roles))
        if "ALL" in allowed:
            offences += [f"{name} cannot become root"] * ("ALL" not in granted)
        elif extra := sorted(granted - allowed):
            offences.append(
                f"{name}{' (not in the roster)' * (name not in accounts and name not in of_groups)} may run {some(extra, 2)}"
            )
    if offences:
        return failed(some(offences, 8))
    if gaps:
        return _unanswered(gaps)
    if not accounts.keys() & probes["sudo"].keys():
        return failed("sudo knows none of the roster's accounts")
    if "expired" not in probes["accounts"]:
        return unknown(INCOMPLETE.format("every account's sudo rules"))
    return passed("as the roster says, for every account")


@check(
    "access.root_equivalents",
    "Only admins hold what amounts to root",
    "high",
    DRIVER,
    expected="root alone has uid 0, and its password is not empty. Only admins can open its disk or change what it runs.",
    why="A second uid 0, a group such as disk or lxd, or a file that root obeys makes a user root with no sudo record.",
    remedy="Take away the uid, the membership or the write access that is named. After leaving a group, the account must log out.",
    controls=("NIST AC-6", "NIST AC-6(5)", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def root_equivalents(probes: Evidence, policy: Policy) -> Verdict:
    found = probes["root"]
    offences = [f"{name} has uid 0" for name in found["uid_zero"]]
    offences += ["root's password is empty"] * found["has_empty_password"]
    try:
        routes = found["routes"]
    except Unreadable as error:
        return failed(some(offences, 8)) if offences else unknown(str(error))
    if offences and not routes:
        return failed(some(offences, 8))
    rights, gaps = _sudo_rights(probes, policy)
    unjudged = []
    if roster.accounts(policy):
        present = present_roster(probes, policy)
        admins = {name for name, each in present.items() if each["role"] == "admin" or "ALL" in each["sudo"]}
        admins.update(name for name, roles in _roles_by_group(probes, policy).items() if "admin" in roles)
    else:
        # With no roster, the admins are those whom sudo makes root anyway, or may.
        admins = {name for name in routes if "ALL" in rights.get(name, ())}.union(*gaps.values())
        # Many a command, such as env or systemctl, gives a shell. With a roster, access.sudo judges these.
        unjudged = [
            f"{name} may run {some(sorted(may), 2)}" for name, may in rights.items() if may and "ALL" not in may
        ]
    offences += [f"{name}: {how}" for name, how in routes.items() if name not in admins]
    if offences:
        return failed(some(offences, 8))
    # The rules that sudo did not list may name a program that a user can change.
    if gaps:
        return _unanswered(gaps)
    if unjudged:
        return unknown(
            f"{some(unjudged)} through sudo, which may amount to root, and there is no roster to declare that"
        )
    return passed("nobody else does")
