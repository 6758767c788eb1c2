"""Observe a host, and store its evidence on the controller whether or not it answers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleError

from ..plugin_utils import evidence, observation
from ..plugin_utils.action import PolicyAction, cause_of
from ..plugin_utils.checks.catalogue import CHECKS
from ..plugin_utils.render.groups import NOTE_TITLES

OPT_IN = {
    "pin and lock the GPU driver": ("nvidia_stack_version", "rocm_stack_version"),
    "scan container images": ("image_scan_source",),
    "watch the management interface with Suricata": ("intrusion_detection_suricata",),
    "turn the firewall on": ("host_firewall_admin_networks",),
    "encrypt data at rest": ("luks_volumes",),
    "send the logs to a SIEM": ("log_shipping_host",),
    "export the GPUs' metrics": ("gpu_telemetry_enabled",),
}


def _harden_notes(task_vars: dict[str, Any]) -> list[dict[str, str]]:
    """What the roles' tasks registered: the steps that they deferred, left out or failed at."""
    notes = []
    for name, result in task_vars.items():
        if name.startswith("__") and isinstance(result, Mapping) and "gpusec_notes" in result:
            notes += [
                {"kind": str(note["kind"]), "step": str(note["step"]), "reason": str(note["reason"])}
                for note in result["gpusec_notes"]
                if note["kind"] in NOTE_TITLES
            ]
    return notes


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
    notes += [("audit writes to model folders", "name them in auditd_policy_model_dirs")] * (
        not policy["auditd_policy_model_dirs"]
    )
    notes += [("SSH by token, and roles", "fill in gpusec_people and gpusec_service_accounts")] * (
        not policy["gpusec_people"]
    )
    notes += [(step, f"set {' or '.join(names)}") for step, names in OPT_IN.items() if not any(map(policy.get, names))]
    return [{"kind": "left_out", "step": step, "reason": reason} for step, reason in notes]


def _refusal(cause: str) -> dict[str, Any]:
    return {"error": f"its evidence was refused: {cause}", "refused": True}


class ActionModule(PolicyAction):
    _VALID_ARGS = frozenset(("with_notes",))

    def _ask(self, policy: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        inquiry = observation.Inquiry(policy)
        try:
            result = self._execute_module(module_args=inquiry.arguments, task_vars=task_vars)
        except AnsibleError as error:
            result = {"failed": True, "msg": str(error)}
        except RecursionError:
            return _refusal(evidence.TOO_DEEP)
        if result.get("failed") or result.get("unreachable"):
            return {"error": cause_of(result)}
        try:
            return {"probes": inquiry.completed(evidence.parse_probes(result.get("probes"))), "error": None}
        except ValueError as error:
            return _refusal(str(error))

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        policy = self.policy(task_vars)
        run = self.join_run(policy)
        # Stored first, because Ansible ends this action without a word when the task times out.
        silence = f"no answer within {policy['gpusec_host_timeout']} s (gpusec_host_timeout)"
        record = evidence.new_record(task_vars["inventory_hostname"], run.id, policy, silence, task_vars["group_names"])
        record["notes"] = _harden_notes(task_vars) + _unasked(policy) if self._task.args.get("with_notes") else []
        evidence.save(run.folder, record)

        record.update(self._ask(policy, task_vars))
        evidence.save(run.folder, record)
        return {"answered": not record["error"], "evidence": str(evidence.path_for(run.folder, record["host"]))}
