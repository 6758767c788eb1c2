"""What the collection's action plugins share."""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ansible.plugins.action import ActionBase

from ...module_utils._core import system
from .. import _registry
from .._core.errors import Invalid
from .._evidence.run import Run, join
from .._policy import roles
from .._policy.resolve import Policy, Rule, resolve
from . import internals
from .memory import Memory

HANDED_ON = "gpusec-run-handed-on"
MOST_PROBLEMS = 30
NOTE_KINDS = ("deferred", "left_out", "warning")
TOO_OLD_OR_ABSENT = ("its Python is too old", "Python is not installed")
# What Ansible's own words come down to.
PLAIN_CAUSES = {
    r"No space left on device|No usable temporary directory|Disk quota exceeded": "its disk is full",
    r"sudo: (command )?not found": "sudo is not installed",
    r"(Missing|Incorrect) sudo password|not in the sudoers|sudo: a password is required": "sudo refuses this account",
    r"module interpreter .* was not found|python[\d.]*: (not found|No such file)": "Python is not installed",
    r"requires (a minimum of )?Python|SyntaxError": "its Python is too old",
}


# Ansible imports an action before it forks, so this is done once and not for each task of each host.
roles.preload()
_registry.hooks("policy", "problems")
_PACKED = internals.packed_modules()
_PACKED.lend()
atexit.register(_PACKED.keep)


@atexit.register
def _collect_once() -> None:
    """As it ends, Python would search all that the run has imported for garbage, several times over."""
    gc.collect()
    gc.freeze()


def cause_of(result: dict[str, Any]) -> str:
    """Why a module did not run, in one line."""
    said = [str(result.get(key) or "").strip() for key in ("msg", "module_stderr", "module_stdout")]
    words = " ".join(" ".join([said[0][:200], said[1][-200:], said[2][-200:]]).split())
    whole = " ".join(part[-4000:] for part in said)
    plain = next((cause for pattern, cause in PLAIN_CAUSES.items() if re.search(pattern, whole)), None)
    return f"{plain} ({words})" if plain else words


class PolicyAction(ActionBase):
    """An action that needs the host's policy, and fails with all that is wrong with it."""

    TRANSFERS_FILES = False

    variables: dict[str, Any]

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    @functools.cached_property
    def memory(self) -> Memory:
        return Memory(internals.play_id(self), self.variables["inventory_hostname"])

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        # A task runs in a short-lived fork. Looking for garbage in what it inherited would copy all of that.
        gc.freeze()
        # Packing a module parses each file that it imports, which makes many objects and no garbage.
        gc.set_threshold(100_000)
        super().run(tmp, task_vars)
        self.variables = task_vars or {}
        try:
            result = {"changed": False, **self.act(self.variables)}
        except Invalid as error:
            shown = error.problems[:MOST_PROBLEMS]
            more = [f"And {len(error.problems) - len(shown)} more."] if error.problems[MOST_PROBLEMS:] else []
            return {"failed": True, "msg": "\n".join(["The policy was refused:", *shown, *more])}
        self._keep(result.get("gpusec_notes") or ())
        return result

    def _keep(self, given: Iterable[Mapping[str, Any]]) -> None:
        """Show the notes now, and keep them for the summary."""
        notes = [
            {key: str(note[key]) for key in ("kind", "step", "reason")} for note in given if note["kind"] in NOTE_KINDS
        ]
        for note in notes:
            self._display.warning(f"{note['kind'].replace('_', ' ')}: {note['step']}: {note['reason']}")
        if notes:
            self.memory.add("notes", notes)

    def resolved(self, task_vars: dict[str, Any], only_role: str | None = None, more: Rule | None = None) -> Policy:
        policy = resolve(task_vars, self._templar, only_role, more)
        for warning in policy.warnings:
            self._display.warning(warning)
        return policy

    def with_system_named(self, result: dict[str, Any]) -> dict[str, Any]:
        """A module's result. If no Python could run it, the cause is often a system that is too old, so the shell is asked."""
        if not result.get("failed") or "changes" in result or not cause_of(result).startswith(TOO_OLD_OR_ABSENT):
            return result
        said = self._low_level_execute_command("cat /etc/os-release", sudoable=False)  # type: ignore[no-untyped-call]
        why = system.why_unsupported(system.parse_release(said["stdout"])) if not said["rc"] else None
        if not why:
            return result
        return {
            "failed": True,
            "msg": f"{why} An audit needs Python 3.9 or later.",
        }

    def policy(
        self, task_vars: dict[str, Any], only_role: str | None = None, with_secrets: bool = False
    ) -> dict[str, Any]:
        policy = self.resolved(task_vars, only_role)
        return policy.with_secrets if with_secrets else policy.values

    def hand_the_run_on(self) -> None:
        """The next play that needs a report folder gets this play's."""
        internals.shared_by_forks(f"gpusec-run-{internals.play_id(self)}").rename(internals.shared_by_forks(HANDED_ON))

    def join_run(self, policy: dict[str, Any]) -> Run:
        marker = internals.shared_by_forks(f"gpusec-run-{internals.play_id(self)}")
        with contextlib.suppress(FileNotFoundError):
            internals.shared_by_forks(HANDED_ON).rename(marker)
        return join(marker, policy["gpusec_report_dir"], policy["gpusec_report_group"])
