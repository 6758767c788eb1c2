"""Harden a host of a Slurm cluster. Its change to PAM is under the guard."""

from __future__ import annotations

from ..plugin_utils._ansible.access import AccessAction
from ..plugin_utils._ansible.role import Result, own_settings
from ..plugin_utils._areas.slurm_hardening.policy import exempt_groups, exempt_users
from ..plugin_utils._policy import lockout


class ActionModule(AccessAction):
    ROLE = "slurm_hardening"

    def apply(self) -> Result:
        # In `harden` the first contact has told, which spares most hosts a round trip.
        if not self.memory.get("may_have_slurm", True):
            return self.forget_deferred()
        policy = self.values
        users = exempt_users(policy)
        if policy["slurm_hardening_ssh_adoption"]:
            users = list(dict.fromkeys([*users, self.login().account]))
        settings = {
            **own_settings(self.ROLE, policy),
            "defaulted": self.defaulted(),
            "exempt": users,
            "entrants": lockout.entrants(policy),
            "cluster_networks": policy["ssh_mfa_cluster_networks"],
        }
        values = {"exempt_users": users, "exempt_groups": exempt_groups(policy)}
        return self.apply_guarded("harden Slurm", settings, is_required=False, values=values)
