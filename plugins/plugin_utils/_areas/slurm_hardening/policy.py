"""The variables of `slurm_hardening`, and who needs no job to log in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..._policy import roster
from ..._policy.limits import ACCOUNT_NAME
from ..._policy.values import out_of_form

FORMS = {
    "slurm_hardening_exempt_users": ACCOUNT_NAME,
    "slurm_hardening_exempt_groups": (
        roster.GROUP_NAME.pattern,
        "a group's name: letters, digits, spaces and _ . @ -",
    ),
}


def problems(policy: Mapping[str, Any]) -> Iterator[str]:
    yield from out_of_form(policy, FORMS)


def exempt_users(policy: Mapping[str, Any]) -> list[str]:
    in_roster = [
        each["name"] for each in roster.accounts(policy) if each["kind"] != "person" or each["role"] == "admin"
    ]
    return list(
        dict.fromkeys(
            ["root", *in_roster, *policy["ssh_mfa_cluster_accounts"], *policy["slurm_hardening_exempt_users"]]
        )
    )


def exempt_groups(policy: Mapping[str, Any]) -> list[str]:
    return list(dict.fromkeys([*roster.group_names(policy, "admin"), *policy["slurm_hardening_exempt_groups"]]))
