"""Load the firewall, under the guard."""

from __future__ import annotations

from ..plugin_utils._ansible.guard import GuardedAction
from ..plugin_utils._ansible.role import Result
from ..plugin_utils._areas.host_firewall.plan import needed_servers, plan_of, template_values


class ActionModule(GuardedAction):
    ROLE, READS_ROSTER = "host_firewall", True

    def apply(self) -> Result:
        policy, plan = self.values, plan_of(self.values)
        if not plan and not policy["host_firewall_remove"]:
            note = {"kind": "left_out", "step": "turn the firewall on", "reason": "set host_firewall_cluster_networks"}
            return {**self.forget_deferred(), "gpusec_notes": [note]}
        glass, login = policy["gpusec_break_glass"], self.login() if plan and self.is_ssh else None
        settings = {
            "plan": plan,
            "login": (login.address, login.port) if login and login.address else None,
            "break_glass_sources": glass["sources"] if glass["ssh_keys"] else [],
            "servers": needed_servers(policy) if policy["host_firewall_limit_outbound"] else [],
        }
        return self.apply_guarded("load the firewall", settings, values={"plan": plan and template_values(plan)})
