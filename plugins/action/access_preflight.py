"""Refuse a roster that would lock anyone important out, before any role has changed anything."""

from __future__ import annotations

from ..module_utils._core.ssh import logins, paths
from ..plugin_utils._ansible.access import AccessAction
from ..plugin_utils._ansible.role import Result
from ..plugin_utils._policy import inputs, roster

LOGIN_FILES = {paths.LOGINS: ("ssh_mfa", "logins.conf.j2"), logins.HOSTBASED: ("ssh_mfa", logins.HOSTBASED)}


class ActionModule(AccessAction):
    ROLE = "gpu_access"

    def apply(self) -> Result:
        if not roster.accounts(self.values):
            return {}
        makes_accounts, sets_logins = (inputs.will_run(role, self.variables) for role in ("gpu_access", "ssh_mfa"))
        if makes_accounts:
            self.require_checked_key_for_passwords()
        self.refuse_lockout()
        request = self.rehearsal(makes_accounts, LOGIN_FILES if sets_logins else None)
        result = self.call({**request, "sets_logins": sets_logins})
        self.memory.set("lockout_is_ruled_out", not result.get("failed"))
        return result
