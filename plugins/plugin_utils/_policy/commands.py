"""The policy's own commands, whose arguments may hold a secret from the vault."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from ...module_utils._core.access import commands, sudo_rights
from . import roles, roster

KEY_COMMAND, OPERATOR_COMMANDS = "ssh_mfa_authorized_keys_command", "gpu_access_operator_commands"


@functools.lru_cache(maxsize=4096)
def concealed(command: str) -> str:
    """The collection's own defaults stay whole."""
    is_public = command in roles.defaults("gpu_access")[OPERATOR_COMMANDS]
    return command if is_public else commands.concealed(command)


def conceal_in(policy: Mapping[str, Any]) -> dict[str, Any]:
    """A copy. Variables that were not read are absent."""
    safe = dict(policy)
    if KEY_COMMAND in safe:
        safe[KEY_COMMAND] = concealed(safe[KEY_COMMAND])
    if OPERATOR_COMMANDS in safe:
        safe[OPERATOR_COMMANDS] = [*map(concealed, safe[OPERATOR_COMMANDS])]
    if "gpusec_service_accounts" in safe:
        safe["gpusec_service_accounts"] = [
            {**each, "sudo": [*map(concealed, each["sudo"])]} for each in safe["gpusec_service_accounts"]
        ]
    return safe


def declared_commands(policy: Mapping[str, Any]) -> list[str]:
    """The policy's sudo commands, named as the stored policy names them."""
    own = [command for each in roster.accounts(policy) for command in each["sudo"]]
    return sorted(set(map(concealed, [*policy[OPERATOR_COMMANDS], *own])))


def shown_rules(rules: list[str], declared: list[str]) -> list[str]:
    """Evidence from 0.1.0 has every command's arguments."""
    return [sudo_rights.without_arguments(rule, declared) for rule in rules]
