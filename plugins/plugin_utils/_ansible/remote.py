"""Calling a host from an action that takes it out of service."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from .._core.errors import HostSilent, StepFailed
from .action import cause_of

SITE_COMMANDS = ("drain", "reason", "resume", "idle", "verify")


def request(policy: Mapping[str, Any], task_vars: Mapping[str, Any]) -> dict[str, Any]:
    """What the host needs to ask its schedulers. The policy must have its secrets."""
    return {
        "host": task_vars["inventory_hostname"],
        "busy_ignore": policy["gpusec_busy_ignore"],
        "tool_timeout": policy["gpusec_tool_timeout"],
        "commands": {verb: policy[f"gpusec_upgrade_{verb}_command"] for verb in SITE_COMMANDS},
    }


def answer(send: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """What a module returned. A host that is lost, or a module that failed, raises."""
    try:
        result = send()
    except AnsibleConnectionFailure as error:
        raise HostSilent(cause_of({"msg": str(error)})) from error
    if result.get("failed"):
        raise StepFailed(result["msg"] if "changes" in result else cause_of(result))
    return result


def call(action: ActionBase, module: str, arguments: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
    return answer(lambda: action._execute_module(f"gpusec.hardening.{module}", arguments, task_vars=task_vars))
