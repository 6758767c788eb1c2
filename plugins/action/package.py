"""ansible.builtin.package, between two calls that let AIDE know the install for an intended one."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._ansible import internals


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        task_vars, names = task_vars or {}, {"name": self._task.args.get("name")}
        inherited = self._task.environment if isinstance(self._task.environment, list) else [self._task.environment]
        # On Ubuntu, needrestart would follow any install by restarting services.
        self._task.environment = [*filter(None, inherited), {"NEEDRESTART_SUSPEND": "1"}]
        try:
            record = not self._task.check_mode and self._execute_module(None, names, task_vars=task_vars).get("record")
            result = internals.run_action(self, "ansible.builtin.package", dict(self._task.args), task_vars)
            if record:
                self._execute_module(None, {**names, "record": record}, task_vars=task_vars)
            return result
        finally:
            internals.remove_remote_folder(self)
