"""Give the roster its accounts, groups and sudo rules, under the guard."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.guard import GuardedAction
from ..plugin_utils._policy import roster

SETTINGS = ("gpu_access_operator_commands", "gpu_access_sudo_password", "gpu_isolation_device_group")


class ActionModule(GuardedAction):
    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        policy = self.policy(task_vars, with_secrets=True)
        accounts = roster.accounts(policy)
        if not accounts:
            return {}
        self.require_checked_key_for_passwords(policy, task_vars)
        self.refuse_lockout(policy, task_vars)
        request = {
            "step": "give the roster its roles",
            "is_required": True,
            "accounts": accounts,
            "policy": {name: policy[name] for name in SETTINGS},
        }
        return self.apply_guarded(request, policy, task_vars)
