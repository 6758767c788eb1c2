"""A role's first task: validate its part of the policy, then learn what it needs to know of the host."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils.action import PolicyAction, cause_of
from ..plugin_utils.deferred import forget_steps

LEARNT = ("family", "pam_u2f", "container", "vendors", "deferring")


class ActionModule(PolicyAction):
    def _from_first_contact(self, task_vars: dict[str, Any], asked: list[str]) -> dict[str, Any] | None:
        """A round trip is most of what a role costs on a host that is already hardened."""
        first = task_vars.get("__gpusec_contact", {})
        if first.get("play") != self._task.get_play()._uuid or not set(asked) <= set(first["asked"]):
            return None
        results = (result for name, result in task_vars.items() if name.startswith("__"))
        if any(isinstance(result, Mapping) and result.get("changed") is True for result in results):
            return None
        return {
            **{name: first[name] for name in LEARNT},
            "programs": [name for name in asked if name in first["programs"]],
        }

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        policy = self.policy(task_vars, only_role=self._task.args["role"])
        needs, asked = self._task.args.get("needs"), list(self._task.args.get("programs", ()))
        if needs and not any(policy[name] for name in needs):
            return {"policy": policy, "is_wanted": False, **forget_steps(self, self._task.args["role"], task_vars)}
        seen = self._from_first_contact(task_vars, asked) or self._execute_module(task_vars=task_vars)
        if seen.get("failed"):
            note = {"kind": "failed", "step": "survey the host", "reason": cause_of(seen)}
            return {"failed": True, "msg": note["reason"], "gpusec_notes": [note]}
        learnt = {name: seen[name] for name in (*LEARNT, "programs")}
        return {**learnt, "policy": policy, "is_wanted": True, "asked": asked, "play": self._task.get_play()._uuid}
