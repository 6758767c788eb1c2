"""Give the roster its accounts, groups and sudo rules, under the guard."""

from __future__ import annotations

from ..plugin_utils._ansible.access import AccessAction
from ..plugin_utils._ansible.role import Result
from ..plugin_utils._policy import roster

FIELDS = ("name", "kind", "role", "uid", "expires", "password_hash")


class ActionModule(AccessAction):
    ROLE = "gpu_access"

    def apply(self) -> Result:
        accounts = [{field: each[field] for field in FIELDS} for each in roster.accounts(self.with_secrets)]
        if not accounts:
            return {}
        self.require_checked_key_for_passwords()
        self.refuse_lockout()
        # A dry run makes nothing, so ssh_mfa has to rehearse these accounts.
        self.memory.set("accounts_are_pretended", bool(self._task.check_mode))
        settings = {
            "accounts": accounts,
            "groups": roster.group_names(self.values),
            "device_group": self.values["gpu_isolation_device_group"],
        }
        return self.apply_guarded("give the roster its roles", settings, values=self.with_secrets)
