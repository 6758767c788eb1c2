"""Record who reads the models, and meter what leaves the host."""

from __future__ import annotations

from ..module_utils._core.ports import spelt
from ..plugin_utils._ansible.guard import GuardedAction
from ..plugin_utils._ansible.role import Result
from ..plugin_utils._areas.model_protection.plans import budget_plan, watch_plan


class ActionModule(GuardedAction):
    ROLE, READS_ROSTER = "model_protection", True

    def apply(self) -> Result:
        budget = budget_plan(self.values)
        settings = {
            "remove": self.values["model_protection_remove"],
            "watch": watch_plan(self.values),
            "budget": budget,
            "will_lock": self.values["auditd_policy_immutable"],
        }
        if not budget:
            return self.call(settings, values={"budget": None})
        login = self.login()
        budget["logins"] = [login.account]
        budget["ssh_ports"] = spelt([*budget["ssh_ports"], login.port or 22])
        return self.apply_guarded("set the budget", settings, values={"budget": budget})
