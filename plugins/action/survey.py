"""The first contact of `harden`. It says whether the roles are to run, which a rolling harden may have seen to or stopped."""

from __future__ import annotations

from ..plugin_utils._ansible.action import cause_of
from ..plugin_utils._ansible.role import Result, RoleAction
from ..plugin_utils._areas.gpusec_upgrade.ledger import of_this_run


class ActionModule(RoleAction):
    ROLE = "gpusec"

    def apply(self) -> Result:
        ledger, host = of_this_run(), self.variables["inventory_hostname"]
        is_rolled = host in ledger
        if is_rolled and not ledger.leaves_to_the_last_play(host):
            self.memory.add("notes", ledger.entry(host).get("notes", []))
            return {"go": False}
        if ledger.has_halted_harden():
            return {
                "go": False,
                "gpusec_notes": [
                    {"kind": "left_out", "step": "every role", "reason": "the rolling harden has stopped"}
                ],
            }
        seen = self.call({})
        if seen.get("failed"):
            return {"failed": True, "msg": cause_of(seen)}
        self.memory.set("deferring", seen["deferring"])
        self.memory.set("may_have_slurm", seen["may_have_slurm"])
        self.memory.set("is_undrained", is_rolled)
        # A host that was to be drained takes no disruptive step without that, and without its verification.
        return {"go": True, "overrides": {"gpusec_disruption": "never"} if is_rolled else {}}
