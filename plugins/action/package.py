"""ansible.builtin.package, between two calls that let AIDE know the install for the collection's own."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    def _install(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        task = self._task.copy()
        task.action = "ansible.builtin.package"
        inherited = task.environment if isinstance(task.environment, list) else [task.environment]
        # On Ubuntu, needrestart would follow any install by restarting services.
        task.environment = [*filter(None, inherited), {"NEEDRESTART_SUSPEND": "1"}]
        context = (self._connection, self._play_context, self._loader, self._templar, self._shared_loader_obj)
        return dict(self._shared_loader_obj.action_loader.get(task.action, task, *context).run(task_vars=task_vars))

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        task_vars, arguments = task_vars or {}, {"name": self._task.args["name"]}
        if self._task.check_mode:
            return self._install(task_vars)
        try:
            record = self._execute_module("gpusec.hardening.package", arguments, task_vars=task_vars).get("record")
            result = self._install(task_vars)
            if record:
                self._execute_module("gpusec.hardening.package", {**arguments, "record": record}, task_vars=task_vars)
            return result
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)  # type: ignore[no-untyped-call]
