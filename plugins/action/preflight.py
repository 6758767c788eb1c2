"""Validate the whole policy on the controller."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible import internals
from ..plugin_utils._ansible.action import PolicyAction
from ..plugin_utils._areas.gpusec import awx_project
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._policy import roster, waivers

# A play's own keywords read these, before any host's variables.
PLAY_VARIABLES = {
    "gpusec_hosts": ("run on every host", "PATTERN"),
    "gpusec_upgrade_batch": ("upgrade one host at a time", "NUMBER"),
}


class ActionModule(PolicyAction):
    _requires_connection = False
    _VALID_ARGS = frozenset(("report",))

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        for name, (effect, example) in PLAY_VARIABLES.items():
            # hostvars has the inventory's variables and the extra ones, but not those of import_playbook, which do work.
            in_inventory = name in task_vars and name in task_vars["hostvars"][task_vars["inventory_hostname"]]
            if in_inventory and name not in internals.extra_vars(self._loader):
                raise Invalid(
                    f"{name} is set in the inventory, where Ansible ignores it and would {effect}. "
                    f"Remove it there, and pass it with -e {name}={example}."
                )
        policy = self.policy(task_vars)
        for warning in waivers.unmatched(policy, awx_project.groups_of_all_slices(task_vars["groups"])):
            self._display.warning(warning)
        if self._task.args.get("report"):
            self.join_run(policy)
        # Ansible would keep a copy of the roster for every host.
        return {"policy": {name: value for name, value in policy.items() if name not in roster.VARIABLES}}
