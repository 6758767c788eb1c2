"""Refuse a roster that would lock anyone important out, before any role has changed anything."""

from __future__ import annotations

import json
from typing import Any

from ..plugin_utils._ansible.guard import GuardedAction
from ..plugin_utils._policy import lockout, roster


def _will_run(role: str, task_vars: dict[str, Any]) -> bool:
    """By its tag. `upgrade` chooses its roles otherwise, and each then asks again for itself."""
    chosen, skipped = (set(task_vars.get(f"ansible_{kind}_tags") or ()) for kind in ("run", "skip"))
    return role not in skipped and bool(not chosen or chosen & {"all", "tagged", role})


class ActionModule(GuardedAction):
    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        policy = self.policy(task_vars, with_secrets=True)
        if not roster.accounts(policy):
            return {}
        if _will_run("gpu_access", task_vars):
            self.require_checked_key_for_passwords(policy, task_vars)
        self.refuse_lockout(policy, task_vars)
        request = {
            **lockout.roster_request(policy, self.today),
            "makes_accounts": _will_run("gpu_access", task_vars),
            "sets_logins": _will_run("ssh_mfa", task_vars),
        }
        result = self._execute_module(module_args={"request": json.dumps(request)}, task_vars=task_vars)
        self.memory.set("lockout_is_ruled_out", not result.get("failed"))
        return dict(result)
