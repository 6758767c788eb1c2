"""The controller's half of the guard: apply, log in afresh, and only then disarm the revert.

It is one action, so that no other host's slowness can run a host's timer down.
"""

from __future__ import annotations

import contextlib
import time
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleError

from ...module_utils._core.guard import paths
from ...module_utils._core.text import some
from .._core.errors import Invalid
from .._evidence import evidence
from .._policy import lockout
from .action import cause_of
from .role import Result, RoleAction

WHO_AND_WHENCE = 'echo "login=$(id -un) ${SSH_CLIENT:-}"'
# Of several values for an option, ssh takes the first.
NO_MULTIPLEXING = "-o ControlMaster=no -o ControlPath=none"
# sshd resets connections for a moment after a reload. More tries than these would earn a ban from it or fail2ban.
PAUSES = (0, 1, 2, 4)
PAUSES_AFTER_REVERT = (2, 5, 10, 20)


class GuardedAction(RoleAction):
    SHARED_FILES = (
        {"src": "guard-revert.sh.j2", "dest": paths.REVERT, "mode": "0700"},
        {"src": "gpusec-guard.service.j2", "dest": paths.BOOT_UNIT_FILE},
    )

    @property
    def is_ssh(self) -> bool:
        return bool(self._connection.transport == "ssh")

    @property
    def today(self) -> str:
        return evidence.now()[:10]

    def login(self) -> lockout.Login:
        """As the host sees it, so past any jump host or NAT. sudo would drop the variable."""
        said = self._low_level_execute_command(WHO_AND_WHENCE, sudoable=False)  # type: ignore[no-untyped-call]
        words = said["stdout"].rpartition("login=")[2].split()
        if said["rc"] or not words:
            raise Invalid(f"The account that Ansible connects as could not be told: {said['stderr'].strip()[:200]}")
        if not self.is_ssh or len(words) < 4:
            return lockout.Login(words[0], None)
        return lockout.Login(words[0], words[1].partition("%")[0], int(words[3]))

    @contextlib.contextmanager
    def _fresh_logins(self) -> Iterator[None]:
        before = self._connection.get_option("ssh_args") if self.is_ssh else None
        if self.is_ssh:
            self._connection.set_option("ssh_args", f"{NO_MULTIPLEXING} {before or ''}")
        try:
            yield
        finally:
            if self.is_ssh:
                self._connection.set_option("ssh_args", before)

    def _tell_guard(self, verb: str, change_id: str, pauses: tuple[int, ...]) -> Result:
        """Its answer, which has `change_state` only if the host could be asked as root."""
        # A disk that has filled up meanwhile is no reason to leave a change armed.
        self.NEEDS_FIT_HOST = False
        for pause in pauses:
            time.sleep(pause)
            try:
                said = self.send({"verb": verb, "id": change_id}, module="guard")
            except AnsibleError as error:
                said = {"msg": str(error)}
            if "change_state" in said:
                break
        return said

    def _undo(self, change_id: str, fires_at: float) -> Result:
        # The connection that made the change may still be open.
        if "change_state" in (said := self._tell_guard("revert", change_id, (0,))):
            return said
        time.sleep(max(0, fires_at - time.monotonic()))
        with self._fresh_logins():
            return self._tell_guard("revert", change_id, PAUSES_AFTER_REVERT)

    def apply_guarded(
        self,
        step: str,
        settings: Mapping[str, Any],
        is_required: bool = True,
        values: Mapping[str, Any] | None = None,
    ) -> Result:
        """As `call`, for work that the module wraps in `guarded`. What cannot be proved fails, or else is left out.

        A failure has `is_unsettled` unless the host is seen to have no change that is armed or half undone.
        """
        change_id, seconds = uuid.uuid4().hex, self.values["gpusec_guard_timeout"]
        is_provable = self.is_ssh or self.values["gpusec_console_at_hand"]
        terms = {"change_id": change_id, "seconds": seconds, "is_provable": is_provable, "is_required": is_required}
        result = self.call({**settings, "step": step, "guard": terms}, values=values)
        if result.get("failed") and not self._task.check_mode:
            # A module that was killed has not undone its change.
            return {**result, "is_unsettled": not self._tell_guard("revert", change_id, (0,)).get("is_settled")}
        if not result.get("armed"):
            return result
        fires_at = time.monotonic() + seconds
        with self._fresh_logins():
            proof = self._tell_guard("confirm", change_id, PAUSES)
        if proof.get("change_state") == "confirmed":
            return result
        why = (
            "The proof came after the revert had begun"
            if "change_state" in proof
            else f"No fresh login could become root after the change ({cause_of(proof)})"
        )
        state = self._undo(change_id, fires_at).get("change_state")
        # The answer to a proof that did arrive can be lost.
        if state == "confirmed":
            return result
        undone = some([str(change) for change in result["guarded"]], 12)
        if state == "reverted":
            message = f"{why}, so the host undid it: {undone}."
        elif state == "reverting":
            message = f"{why}, and the host could not undo all of it: {undone}. See {paths.REVERTING}/log there."
        else:
            message = (
                f"{why}. The host was set to undo it after {seconds} s, but that could not be seen from here: {undone}."
            )
        return {"failed": True, "msg": message, "is_unproved": True, "is_unsettled": state != "reverted"}
