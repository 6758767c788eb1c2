"""The check of what sudo grants."""

from __future__ import annotations

from ....module_utils._core.access import sudo_rights
from ....module_utils._core.text import some
from ..._judge.base import DRIVER, Policy, Probes, Verdict, check, failed, none_of
from ..._policy.commands import concealed, declared_commands, shown_rules
from .checks import present_roster


def _commands(rules: list[str], declared: list[str]) -> set[str]:
    """Less their run-as lists and tags."""
    listed = (entry for rule in shown_rules(rules, declared) for entry in sudo_rights.entries(rule))
    return {"!" * entry.prefix.endswith("!") + entry.plain for entry in listed}


@check(
    "access.sudo",
    "sudo grants only what the roster does",
    "high",
    DRIVER,
    expected="By `sudo --list`, admins may run everything, and others only their role's or their entry's commands.",
    why="One stray rule or group makes a user root, whatever the roster says.",
    remedy="Run harden, and remove the site's own rule or the account's membership of sudo or wheel.",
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
def sudo(probes: Probes, policy: Policy) -> Verdict:
    accounts, offences = present_roster(probes, policy), []
    declared = declared_commands(policy)
    rights = {
        name: _commands(probes["sudo"][name], declared)
        for name in probes["sudo"]
        if name in accounts and name != "root"
    }
    for name, granted in rights.items():
        by_role = {"admin": ["ALL"], "operator": policy["gpu_access_operator_commands"]}
        allowed = {concealed(each) for each in by_role.get(accounts[name]["role"], accounts[name]["sudo"])}
        if "ALL" in allowed:
            offences += [f"{name} cannot become root"] * ("ALL" not in granted)
        elif extra := sorted(each for each in granted - allowed if not each.startswith("!")):
            offences.append(f"{name} may run {some(extra, 2)}")
    return (
        none_of(offences, f"as the roster says, for the {len(rights)} accounts asked about")
        if rights
        else failed("sudo knows none of the roster's accounts")
    )
