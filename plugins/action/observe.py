"""Observe a host, and store its evidence on the controller whether or not it answers."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleError

from ..plugin_utils import _registry
from ..plugin_utils._ansible.action import PolicyAction, cause_of
from ..plugin_utils._evidence import evidence, observation
from ..plugin_utils._judge.catalogue import CHECKS


def _unasked(policy: dict[str, Any]) -> list[dict[str, str]]:
    """What `harden` could do, and which variable turns it on."""
    off = sorted(
        {
            check.strict_variable
            for check in CHECKS.values()
            if check.strict_variable and not policy[check.strict_variable]
        }
    )
    notes = [("settings that have a cost", f"turn on {', '.join(off)}, or set gpusec_profile to strict")] * bool(off)
    areas = _registry.hooks("policy", "OPT_IN").values()
    notes += [(step, how) for each in areas for step, (names, how) in each.items() if not any(map(policy.get, names))]
    return [{"kind": "left_out", "step": step, "reason": reason} for step, reason in notes]


def _refusal(cause: str) -> dict[str, Any]:
    return {"error": f"its evidence was refused: {cause}", "refused": True}


class ActionModule(PolicyAction):
    _VALID_ARGS = frozenset(("step",))

    def _send(self, request: dict[str, Any], task_vars: dict[str, Any], retries: int = 3) -> dict[str, Any]:
        try:
            return self.with_system_named(dict(self._execute_module(module_args=request, task_vars=task_vars)))
        except AnsibleError as error:
            # When Python or sudo does not start, Ansible now and then says this in place of the cause.
            if retries and "Data could not be sent" in str(error):
                return self._send(request, task_vars, retries - 1)
            return {"failed": True, "msg": str(error)}

    def _ask(self, inquiry: observation.Inquiry, task_vars: dict[str, Any]) -> dict[str, Any]:
        try:
            result = self._send(inquiry.request, task_vars)
        except RecursionError:
            return _refusal(evidence.TOO_DEEP)
        if result.get("failed") or result.get("unreachable"):
            return {"error": cause_of(result)}
        try:
            return {"probes": inquiry.completed(evidence.parse_probes(result.get("probes"))), "error": None}
        except ValueError as error:
            return _refusal(str(error))

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        policy, _warnings, with_secrets = self.resolved(task_vars)
        run = self.join_run(policy)
        # Stored first, because Ansible ends this action without a word when the task times out.
        silence = f"no answer within {policy['gpusec_host_timeout']} s (gpusec_host_timeout)"
        record = evidence.new_record(task_vars["inventory_hostname"], run.id, policy, silence, task_vars["group_names"])
        record["notes"] = (
            self.memory.get("notes", []) + _unasked(policy) if self._task.args.get("step") == "harden" else []
        )
        evidence.save(run.folder, record)

        record.update(self._ask(observation.Inquiry(policy, with_secrets), task_vars))
        evidence.save(run.folder, record)
        return {"answered": not record["error"], "evidence": str(evidence.path_for(run.folder, record["host"]))}
