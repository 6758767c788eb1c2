"""The text of the files that decide who logs in, and how. Nothing here touches the host."""

from __future__ import annotations

import re
from typing import Any

from . import algorithms, paths

Account = dict[str, Any]


def _block(condition: str | None, settings: dict[str, str]) -> str:
    indent = "    " if condition else ""
    return (f"\nMatch {condition}\n" if condition else "") + "".join(
        f"{indent}{name} {value}\n" for name, value in settings.items()
    )


def _names(accounts: list[Account], *kinds: str) -> list[str]:
    return [account["name"] for account in accounts if account["kind"] in kinds]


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


def sshd_config(accounts: list[Account], policy: dict[str, Any], offered: list[str]) -> str:
    """`offered` is the signature algorithms that this host allows."""
    command = policy["ssh_mfa_authorized_keys_command"]
    everyone = {
        "AuthenticationMethods": "publickey",
        "PubkeyAuthentication": "yes",
        **dict.fromkeys(("PasswordAuthentication", "KbdInteractiveAuthentication", "PermitEmptyPasswords"), "no"),
        **dict.fromkeys(("HostbasedAuthentication", "PermitRootLogin"), "no"),
        # verify-required is not asked of a plain key, so only these algorithms keep one out.
        "PubkeyAcceptedAlgorithms": ",".join(filter(algorithms.is_token, offered)),
        "PubkeyAuthOptions": "touch-required verify-required",
        "AuthorizedKeysFile": f"{paths.KEYS}/%u",
        "AuthorizedKeysCommand": command or "none",
        **({"AuthorizedKeysCommandUser": policy["ssh_mfa_authorized_keys_command_user"]} if command else {}),
        "TrustedUserCAKeys": paths.AUTHORITIES,
        "AuthorizedPrincipalsFile": f"{paths.PRINCIPALS}/%u",
        "AuthorizedPrincipalsCommand": "none",
    }
    any_key = {
        "PubkeyAcceptedAlgorithms": ",".join(offered),
        "PubkeyAuthOptions": "none",
        "PermitRootLogin": "prohibit-password",
    }
    text = (
        paths.HEADER
        + _block(None, everyone)
        + "\n# Of the blocks that match a login, the first to give a setting wins.\n"
    )

    current = [account for account in accounts if not account["is_expired"]]
    peers = [*_names(current, "person"), *policy["ssh_mfa_cluster_accounts"]]
    if policy["ssh_mfa_cluster_networks"] and peers:
        own_keys = {**any_key, "AuthorizedKeysFile": f"{paths.KEYS}/%u .ssh/authorized_keys"}
        if policy["ssh_mfa_cluster_hostbased"]:
            own_keys.update(AuthenticationMethods="publickey hostbased", HostbasedAuthentication="yes")
        text += _block(f"Address {','.join(policy['ssh_mfa_cluster_networks'])} User {','.join(peers)}", own_keys)
    # A key from the command would carry no source restriction.
    if names := _names(accounts, "service"):
        text += _block(f"User {','.join(names)}", {**any_key, "AuthorizedKeysCommand": "none"})
    # Nor would it carry a date.
    dated = [each for each in accounts if not may_use_key_command(each)]
    if command and (names := _names(dated, "person")):
        text += _block(f"User {','.join(names)}", {"AuthorizedKeysCommand": "none"})
    # A tunnel needs no shell, and it is the shell that raises the alert.
    if names := _names(accounts, "break_glass"):
        text += _block(f"User {names[0]}", {**any_key, "AuthorizedKeysCommand": "none", "DisableForwarding": "yes"})
    # Again as a block, because any block of the site's would override a plain setting.
    return text + _block("User *", everyone)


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
