"""Load the firewall, under the guard."""

from __future__ import annotations

import re

from ..plugin_utils._ansible.guard import GuardedAction
from ..plugin_utils._ansible.role import Result
from ..plugin_utils._areas.host_firewall.plan import needed_servers, plan_of, template_values


class ActionModule(GuardedAction):
    ROLE, READS_ROSTER = "host_firewall", True

    def _source_and_port(self) -> tuple[str, int] | None:
        """As the host sees them, so past any jump host or NAT. sudo would drop the variable."""
        said = self._low_level_execute_command('echo "from=${SSH_CLIENT:-}"', sudoable=False)  # type: ignore[no-untyped-call]
        match = re.search(r"from=([0-9a-f.:]+)\S* [0-9]+ ([0-9]+)", said["stdout"])
        return (match[1], int(match[2])) if match else None

    def apply(self) -> Result:
        policy, plan = self.values, plan_of(self.values)
        if not plan and not policy["host_firewall_remove"]:
            note = {"kind": "left_out", "step": "turn the firewall on", "reason": "set host_firewall_cluster_networks"}
            return {**self.forget_deferred(), "gpusec_notes": [note]}
        glass = policy["gpusec_break_glass"]
        settings = {
            "plan": plan,
            "login": self._source_and_port() if plan and self.is_ssh else None,
            "break_glass_sources": glass["sources"] if glass["ssh_keys"] else [],
            "servers": needed_servers(policy) if policy["host_firewall_limit_outbound"] else [],
        }
        return self.apply_guarded("load the firewall", settings, values={"plan": plan and template_values(plan)})
