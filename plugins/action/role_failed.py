"""Record that a role failed on a host, and which roles are therefore skipped."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import PolicyAction, cause_of

LONGEST_CAUSE = 1500


class ActionModule(PolicyAction):
    _requires_connection = False
    _VALID_ARGS = frozenset(("role", "stops"))

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        role, stops = self._task.args["role"], list(self._task.args.get("stops", ()))
        result = task_vars["ansible_failed_result"]
        if result.get("is_unsettled"):
            # The guard's rollback is still to come, and would run in the middle of a later role.
            stops = ["every later role"]
        # A module that ran gives its own cause. One that could not has Ansible's, which is longer than its point.
        cause = cause_of(result) if "module_stderr" in result else " ".join(str(result.get("msg", "")).split())
        skipped = f"Skipped: {', '.join(stops)}." if stops else "No other role was skipped."
        self.memory.add(
            "notes", [{"kind": "failed", "step": role, "reason": f"{cause[:LONGEST_CAUSE].rstrip('.')}. {skipped}"}]
        )
        self.memory.add("failed", [role])
        self.memory.add("stopped", stops)
        return {"roles": self.memory.get("failed"), "stopped": self.memory.get("stopped")}
