"""Forgetting the deferred steps of a role that the policy no longer gives any input."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ...module_utils._core.deferred import record_path
from . import internals


def forget_steps(action: ActionBase, role: str, task_vars: dict[str, Any]) -> dict[str, Any]:
    """For the task's result. In `harden` it costs a round trip only where the first contact saw a record."""
    first = task_vars.get("__gpusec_contact", {})
    is_known = first.get("play") == internals.play_id(action)
    # `upgrade` forgets for all roles at once.
    if "__gpusec_upgrade_node" in task_vars or (is_known and role not in first["deferring"]):
        return {}
    record = {"path": record_path(role), "content": "", "wanted": False}
    done = action._execute_module("gpusec.hardening.managed_files", {"files": [record]}, task_vars=task_vars)
    return {name: done[name] for name in ("changed", "failed", "msg", "gpusec_notes") if name in done}
