"""Load the firewall, under the guard."""

from __future__ import annotations

import re
from typing import Any

from ..plugin_utils._ansible.action import gate
from ..plugin_utils._ansible.deferred import forget_steps
from ..plugin_utils._ansible.guard import GuardedAction
from ..plugin_utils._areas.host_firewall import plan as firewall

STEP = "load the firewall"


class ActionModule(GuardedAction):
    def _source_and_port(self) -> tuple[str, int] | None:
        """As the host sees them, so past any jump host or NAT. sudo would drop the variable."""
        said = self._low_level_execute_command('echo "from=${SSH_CLIENT:-}"', sudoable=False)  # type: ignore[no-untyped-call]
        match = re.search(r"from=([0-9a-f.:]+)\S* [0-9]+ ([0-9]+)", said["stdout"])
        return (match[1], int(match[2])) if match else None

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        policy = self.policy(task_vars)
        plan = firewall.plan_of(policy)
        if not plan and not policy["host_firewall_remove"]:
            note = {"kind": "left_out", "step": "turn the firewall on", "reason": "set host_firewall_cluster_networks"}
            forgotten = forget_steps(self, "host_firewall", task_vars)
            return {**forgotten, "gpusec_notes": [note, *forgotten.get("gpusec_notes", ())]}
        glass = policy["gpusec_break_glass"]
        request = {
            "step": STEP,
            "is_required": True,
            "plan": plan,
            "login": self._source_and_port() if plan and self.is_ssh else None,
            "break_glass_sources": glass["sources"] if glass["ssh_keys"] else [],
            "servers": firewall.needed_servers(policy) if policy["host_firewall_limit_outbound"] else [],
            **gate(policy),
        }
        return self.apply_guarded(request, policy, task_vars)
