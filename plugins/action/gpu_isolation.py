"""Tell the host which isolation settings come from the profile alone, since those give way to the site's own."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import PolicyAction
from ..plugin_utils._policy import roles

ROLE = "gpu_isolation"


class ActionModule(PolicyAction):
    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        unset = [name for name, default in roles.defaults(ROLE).items() if task_vars.get(name, default) == default]
        arguments = {**self._task.args, "defaulted": [name.removeprefix(f"{ROLE}_") for name in unset]}
        return dict(self._execute_module(module_args=arguments, task_vars=task_vars))
