"""Configure sshd, under the guard."""

from __future__ import annotations

from ..plugin_utils._ansible.access import AccessAction
from ..plugin_utils._ansible.role import Result


class ActionModule(AccessAction):
    ROLE = "ssh_mfa"

    def apply(self) -> Result:
        self.refuse_lockout()
        makes_accounts = bool(self._task.check_mode and self.memory.get("accounts_are_pretended"))
        settings = {**self.rehearsal(makes_accounts), "sets_logins": True}
        return self.apply_guarded("configure sshd", settings, bool(settings["accounts"]), self.with_secrets)
