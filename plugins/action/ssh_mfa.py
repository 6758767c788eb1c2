"""Configure sshd, under the guard."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import gate
from ..plugin_utils._ansible.guard import GuardedAction
from ..plugin_utils._policy import lockout


class ActionModule(GuardedAction):
    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        # A dry run of gpu_access has made nothing, so its accounts are rehearsed.
        makes_accounts = bool(self._task.check_mode and "__gpu_access_applied" in task_vars)
        policy = self.policy(task_vars, with_secrets=True)
        self.refuse_lockout(policy, task_vars)
        request = {
            **lockout.roster_request(policy, self.today),
            **gate(policy),
            "step": "configure sshd",
            "makes_accounts": makes_accounts,
            "sets_logins": True,
        }
        return self.apply_guarded({**request, "is_required": bool(request["accounts"])}, policy, task_vars)
