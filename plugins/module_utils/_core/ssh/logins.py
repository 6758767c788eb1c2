"""The text of the files that decide who logs in, and how. Nothing here touches the host."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from . import algorithms, paths

Account = dict[str, Any]
HOSTBASED = "hostbased.conf"
FOR_NOBODY = re.compile(r'\nMatch (Address \S* )?(Group "[^"]*" )?User \n( {4}.*\n)*')


def _names(accounts: list[Account], kind: str) -> list[str]:
    return [account["name"] for account in accounts if account["kind"] == kind]


def is_in_force(settings: dict[str, str]) -> bool:
    """Whether by these of sshd's settings the roster's key files are the only ones."""
    return settings["authorizedkeysfile"] == f"{paths.KEYS}/%u"


def cluster_networks_in(text: str) -> list[str]:
    found = re.search(r"(?m)^Match Address (\S+)", text)
    return found[1].split(",") if found else []


def may_use_key_command(account: Account) -> bool:
    return account["kind"] == "person" and not account["expires"] and not any(key["expires"] for key in account["keys"])


def authorities_file(authorities: list[dict[str, Any]]) -> str:
    return "".join(f"{each['line']}\n" for each in authorities)


def sshd_config(
    text: Callable[..., str],
    accounts: list[Account],
    policy: dict[str, Any],
    offered: list[str],
    unpunished: Sequence[str] = (),
) -> str:
    """`text` fills in a file of the role. `offered` is the signature algorithms that this host allows."""
    networks = policy["ssh_mfa_cluster_networks"]
    peers = _names([each for each in accounts if not each["is_expired"]], "person") + policy["ssh_mfa_cluster_accounts"]
    others = ["root", *(each["name"] for each in accounts if each["kind"] != "person" or each["is_expired"])]
    lists = {
        "token_algorithms": filter(algorithms.is_token, offered),
        "strong_algorithms": offered,
        "cluster_networks": networks,
        "peers": peers if networks else [],
        "service_accounts": _names(accounts, "service"),
        "people_with_an_expiry": _names([each for each in accounts if not may_use_key_command(each)], "person"),
        "break_glass": _names(accounts, "break_glass"),
        "people": _names(accounts, "person"),
        "all_but_other_accounts": ["*", *(f"!{name}" for name in dict.fromkeys(others))] if networks else [],
    }
    hostbased = text(HOSTBASED) if policy["ssh_mfa_cluster_hostbased"] else ""
    penalties = f"PerSourcePenaltyExemptList {','.join(unpunished)}\n" * bool(unpunished)
    filled = text(
        paths.LOGINS,
        hostbased=hostbased,
        penalties=penalties,
        **{name: ",".join(items) for name, items in lists.items()},
    )
    return FOR_NOBODY.sub("", filled)


def _options(account: Account, expires: str) -> str:
    options = ["verify-required"] if account["kind"] == "person" else ["restrict", "pty"]
    if account["sources"]:
        options.append(f'from="{",".join(account["sources"])}"')
    if dates := [date for date in (expires, account["expires"]) if date]:
        # In the host's time zone: before OpenSSH 9.1, a Z for UTC would void the whole line.
        options.append(f'expiry-time="{min(dates).replace("-", "")}235959"')
    return ",".join(options)


def key_file(account: Account) -> str:
    return "".join(f"{_options(account, key['expires'])} {key['line']}\n" for key in account["keys"])


def principals_file(account: Account) -> str:
    return "".join(f"{_options(account, '')} {principal}\n" for principal in account["principals"])
