"""What the actions that put the roster in force share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._core.access import sudoers
from .._core.errors import Invalid
from .._policy import lockout, roster, templates
from . import host_keys
from .guard import GuardedAction


class AccessAction(GuardedAction):
    READS_ROSTER = True

    def refuse_lockout(self) -> None:
        # In `harden` the preflight has asked already.
        if self.memory.get("lockout_is_ruled_out") or not roster.accounts(self.values):
            return
        if problems := lockout.problems(self.values, self.login(), self.today):
            raise Invalid(*problems)

    def require_checked_key_for_passwords(self) -> None:
        if any(each["password_hash"] for each in roster.accounts(self.with_secrets)):
            host_keys.require_checked(self._connection, self.variables, "a password's hash")

    def rehearsal(self, makes_accounts: bool, drafts: Mapping[str, tuple[str, str]] | None = None) -> dict[str, Any]:
        """What the host needs to foresee a lock-out. `drafts` has the role and the source of other tasks' files."""
        drafts = {**(drafts or {}), **({sudoers.FILE: ("gpu_access", "sudoers.j2")} if makes_accounts else {})}
        return {
            **lockout.roster_request(self.with_secrets, self.today),
            "makes_accounts": makes_accounts,
            "drafts": {path: {"text": templates.render(*source, self.with_secrets)} for path, source in drafts.items()},
        }
