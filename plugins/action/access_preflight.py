"""Refuse a roster that would lock anyone important out, before any role has changed anything."""

from __future__ import annotations

from typing import Any

from ..module_utils._core.ssh import logins, paths
from ..plugin_utils._ansible.access import AccessAction
from ..plugin_utils._ansible.role import Result
from ..plugin_utils._policy import roster

LOGIN_FILES = {paths.LOGINS: ("ssh_mfa", "logins.conf.j2"), logins.HOSTBASED: ("ssh_mfa", logins.HOSTBASED)}


def _will_run(role: str, task_vars: dict[str, Any]) -> bool:
    """By its tag. `upgrade` chooses its roles otherwise, and each then asks again for itself."""
    chosen, skipped = (set(task_vars.get(f"ansible_{kind}_tags") or ()) for kind in ("run", "skip"))
    return role not in skipped and bool(not chosen or chosen & {"all", "tagged", role})


class ActionModule(AccessAction):
    ROLE = "gpu_access"

    def apply(self) -> Result:
        if not roster.accounts(self.values):
            return {}
        makes_accounts, sets_logins = (_will_run(role, self.variables) for role in ("gpu_access", "ssh_mfa"))
        if makes_accounts:
            self.require_checked_key_for_passwords()
        self.refuse_lockout()
        request = self.rehearsal(makes_accounts, LOGIN_FILES if sets_logins else None)
        result = self.call({**request, "sets_logins": sets_logins})
        self.memory.set("lockout_is_ruled_out", not result.get("failed"))
        return result
