"""Foreseeing a lock-out. The guard catches what cannot be foreseen."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ...module_utils._core.access.commands import digest
from ...module_utils._core.text import is_within
from . import roster

Account = Mapping[str, Any]


class Login(NamedTuple):
    """How Ansible reaches the host. Over a connection that is not SSH there is no address."""

    account: str
    address: str | None
    port: int | None = None


def usable_keys(account: Account, policy: Mapping[str, Any], today: str) -> list[str]:
    """The fingerprints that can log in today, and "certificate" if one could."""
    if account["expires"] and account["expires"] < today:
        return []
    keys = [key["fingerprint"] for key in account["keys"] if not key["expires"] or key["expires"] >= today]
    return [key for key in keys if key not in policy["ssh_mfa_revoked_keys"]] + ["certificate"] * bool(
        account["principals"]
    )


def usable_admins(policy: Mapping[str, Any], today: str) -> dict[str, list[str]]:
    admins = {
        each["name"]: usable_keys(each, policy, today) for each in roster.accounts(policy) if each["role"] == "admin"
    }
    return {name: keys for name, keys in admins.items() if keys}


def entrants(policy: Mapping[str, Any]) -> dict[str, Any]:
    """Who must be able to log in and use sudo, as module_utils/_core/access/entry.py takes it."""
    accounts = roster.accounts(policy)
    glass = next((each for each in accounts if each["kind"] == "break_glass"), None)
    return {
        "admins": [each["name"] for each in accounts if each["role"] == "admin"],
        "break_glass": glass and {"name": glass["name"], "sources": glass["sources"], "by_console": not glass["keys"]},
        "admin_networks": policy["host_firewall_admin_networks"],
        "directory_has_passwords": policy["gpu_access_sudo_password"],
    }


def roster_request(policy: Mapping[str, Any], today: str) -> dict[str, Any]:
    """The roster and its settings, for the modules that vet it and that give it to sshd."""
    revoked, authorities = policy["ssh_mfa_revoked_keys"], policy["ssh_mfa_certificate_authorities"]
    return {
        # A revoked key stays out of the key files too, since sshd may read a revocation list that is not ours.
        "accounts": [
            {
                **each,
                "keys": [key for key in each["keys"] if key["fingerprint"] not in revoked],
                # Enough to tell whether the host has it already.
                "password_hash": each["password_hash"] and digest(each["password_hash"]),
                # Their arguments may be secret, and only the sudo rules need them.
                "sudo": [],
                "is_expired": "" < each["expires"] < today,
            }
            for each in roster.accounts(policy)
        ],
        "entrants": entrants(policy),
        "authorities": authorities,
        "revocations": {
            "keys": revoked,
            "certificates": policy["ssh_mfa_revoked_certificates"],
            "serials": {each["line"]: each["revoked_serials"] for each in authorities if each["revoked_serials"]},
        },
        "policy": {name: policy[name] for name in policy if name.startswith(("ssh_mfa_", "gpusec_profile"))},
        "groups": roster.group_names(policy),
    }


def _login_problem(policy: Mapping[str, Any], login: Login, today: str) -> str | None:
    account = next((each for each in roster.accounts(policy) if each["name"] == login.account), None)
    if not login.address:
        return None
    is_peer = login.account in policy["ssh_mfa_cluster_accounts"] or (account and account["kind"] == "person")
    if is_peer and is_within(login.address, policy["ssh_mfa_cluster_networks"]):
        return None
    if not account:
        return f"it is not in the roster. Add it to gpusec_service_accounts, with its key, `sudo: [ALL]` and `sources: [{login.address}]`"
    if not usable_keys(account, policy, today):
        return "it has no key that is neither expired nor revoked. Give it one"
    if account["sources"] and not is_within(login.address, account["sources"]):
        return f"it connects from {login.address}, which is not among its `sources`. Add that"
    return None


def problems(policy: Mapping[str, Any], login: Login, today: str) -> list[str]:
    found = []
    if not usable_admins(policy, today):
        found.append(
            "The roster would shut out every admin: no person with the role admin has a key that is neither expired nor revoked."
        )
    if problem := _login_problem(policy, login, today):
        found.append(f"The roster would shut out {login.account}, the account that Ansible connects as: {problem}.")
    return found
