"""The sudo rules of the roster."""

from __future__ import annotations

import re
from typing import Any

from . import sudo_rights

FILE = "/etc/sudoers.d/gpusec"


def _commands(commands: list[str]) -> str:
    return ", ".join(re.sub(r"([\\,:=#])", r"\\\1", command) for command in commands)


def render(accounts: list[dict[str, Any]], operator_commands: list[str], people_have_passwords: bool) -> str:
    """By name and not by group: a process keeps its groups, so a former admin's tmux would keep root."""
    lines = ["# Written by gpusec.hardening. Changes here are overwritten."]
    for account in accounts:
        commands = {"admin": ["ALL"], "operator": operator_commands}.get(account["role"], account["sudo"])
        has_password = account["kind"] == "person" and (people_have_passwords or account["password_hash"])
        if commands:
            run_as = "ALL:ALL" if "ALL" in commands else "root"
            lines.append(
                f"{account['name']} ALL=({run_as}) {'PASSWD' if has_password else 'NOPASSWD'}: {_commands(commands)}"
            )
    return "\n".join(lines) + "\n"


def without_arguments(text: str) -> str:
    """The file as a diff shows it."""
    return re.sub(r"(?m)(?<==)\(.*", lambda rule: sudo_rights.without_arguments(rule[0], ()), text)
