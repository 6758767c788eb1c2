"""What the collection's action plugins share."""

from __future__ import annotations

import gc
import os
import re
from typing import Any

from ansible.plugins.action import ActionBase

from .policy import roles
from .policy.resolve import resolve
from .policy.values import Invalid
from .run import Run, join, shared_by_forks

MOST_PROBLEMS = 30
# What Ansible's own words come down to.
PLAIN_CAUSES = {
    r"No space left on device|No usable temporary directory|Disk quota exceeded": "its disk is full",
    r"sudo: (command )?not found": "sudo is not installed",
    r"(Missing|Incorrect) sudo password|not in the sudoers|sudo: a password is required": "sudo refuses this account",
    r"module interpreter .* was not found|python[\d.]*: (not found|No such file)": "Python is not installed",
    r"requires (a minimum of )?Python|SyntaxError": "its Python is too old",
}


def _spare_the_collector() -> None:
    """A task runs in a short-lived fork. Looking for garbage in what it inherited would copy all of that."""
    gc.freeze()
    # Packing a module parses each file that it imports, which makes many objects and no garbage.
    gc.set_threshold(100_000)


# Ansible imports an action before it forks, so this is done once and not for each task of each host.
roles.preload()
os.register_at_fork(after_in_child=_spare_the_collector)


def cause_of(result: dict[str, Any]) -> str:
    """Why a module did not run, in one line."""
    said = [str(result.get(key) or "").strip() for key in ("msg", "module_stderr", "module_stdout")]
    words = " ".join(" ".join([said[0][:200], said[1][-200:], said[2][-200:]]).split())
    whole = " ".join(part[-4000:] for part in said)
    plain = next((cause for pattern, cause in PLAIN_CAUSES.items() if re.search(pattern, whole)), None)
    return f"{plain} ({words})" if plain else words


def gate(policy: dict[str, Any]) -> dict[str, Any]:
    """The options by which a module decides whether it may disrupt the host."""
    return {"disruption": policy["gpusec_disruption"], "busy_ignore": policy["gpusec_busy_ignore"]}


class PolicyAction(ActionBase):
    """An action that needs the host's policy, and fails with all that is wrong with it."""

    TRANSFERS_FILES = False

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            return {"changed": False, **self.act(task_vars or {})}
        except Invalid as error:
            shown = error.problems[:MOST_PROBLEMS]
            more = [f"And {len(error.problems) - len(shown)} more."] if error.problems[MOST_PROBLEMS:] else []
            note = {"kind": "failed", "step": "validate the policy", "reason": " ".join(shown)}
            return {
                "failed": True,
                "msg": "\n".join(["The policy was refused:", *shown, *more]),
                "gpusec_notes": [note],
            }

    def policy(
        self, task_vars: dict[str, Any], only_role: str | None = None, with_secrets: bool = False
    ) -> dict[str, Any]:
        policy = resolve(task_vars, self._templar, only_role)
        for warning in policy.warnings:
            self._display.warning(warning)
        return policy.with_secrets if with_secrets else policy.values

    def join_run(self, policy: dict[str, Any]) -> Run:
        marker = shared_by_forks(f"gpusec-run-{self._task.get_play()._uuid}")
        return join(marker, policy["gpusec_report_dir"], policy["gpusec_report_group"])
