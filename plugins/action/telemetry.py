"""Set the collector up with the roster, which tells a known user from a stranger."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.action import PolicyAction, gate
from ..plugin_utils.policy.telemetry import collector_settings, exporter_settings


class ActionModule(PolicyAction):
    _VALID_ARGS = frozenset(("family",))

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        policy = self.policy(task_vars)
        arguments = {
            "family": self._task.args["family"],
            "collector": collector_settings(policy),
            "exporter": exporter_settings(policy),
            "remove": policy["gpu_telemetry_remove"],
            **gate(policy),
        }
        return dict(self._execute_module(module_args=arguments, task_vars=task_vars))
