"""Whether a node needs an upgrade, from what the roles' `vet` tasks registered and from its audit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils.enforcement import BUSY
from .. import evidence, judge
from ..checks.catalogue import CHECKS

STACKS = {"nvidia": "nvidia_stack", "amd": "rocm_stack"}
# All that a host may have a say in, when it goes back.
VERSION_VARIABLES = (
    "nvidia_stack_version",
    "nvidia_stack_modules",
    "nvidia_stack_toolkit_version",
    "rocm_stack_version",
)
DRIVER_CHECKS = ("gpu.driver_loaded", "nvidia.driver_pin", "amd.driver_pin", "gpu.driver_set", "gpu.next_kernel")
# Those that `upgrade` runs only where they have deferred a step, in the order of `harden`.
DEFERRING_ROLES = ("docker_hardening", "luks", "gpu_isolation", "auditd_policy", "intrusion_detection")


def stacks(task_vars: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    plans = {vendor: task_vars.get(f"__{role}_plan", {}) for vendor, role in STACKS.items()}
    return {vendor: plan for vendor, plan in plans.items() if plan.get("manages")}


def previous_versions(task_vars: Mapping[str, Any]) -> dict[str, str]:
    """The variables that would take the node back."""
    due = [plan for plan in stacks(task_vars).values() if plan["change_due"]]
    return {str(name): str(value) for plan in due for name, value in plan["installed_variables"].items()}


def changes(task_vars: Mapping[str, Any]) -> list[str]:
    due = [
        f"{STACKS[vendor]} {plan['wanted_version']}".strip()
        for vendor, plan in stacks(task_vars).items()
        if plan["change_due"]
    ]
    return due + ["GPU firmware"] * bool(task_vars.get("__gpu_firmware_plan", {}).get("change_due"))


def targets(task_vars: Mapping[str, Any], pending: list[str]) -> list[object]:
    """What the node is to end up with. A canary stands only for nodes with the same."""
    wanted = {
        name: task_vars.get(f"__{role}_host", {}).get("policy", {}).get(name)
        for role in STACKS.values()
        for name in VERSION_VARIABLES
        if name.startswith(role)
    }
    # A node that a run left part-way has its driver pending, and is of one kind with those that have yet to get it.
    others = [check for check in pending if check not in DRIVER_CHECKS]
    return [wanted, list(stacks(task_vars)), "GPU firmware" in changes(task_vars), others]


def deferred_changes(task_vars: Mapping[str, Any]) -> list[str]:
    """What a role put off because the node seemed busy. It returns success then, and the reboot would prove nothing."""
    results = [task_vars.get(f"__{role}_applied", {}) for role in (*STACKS.values(), "gpu_firmware")]
    notes = [note for result in results for note in result.get("gpusec_notes", ())]
    return [f"{note['step']}: {note['reason']}" for note in notes if note["reason"].startswith(BUSY)]


def pending(probes_text: object, policy: Mapping[str, Any]) -> dict[str, str]:
    """What was observed for each check that is pending."""
    probes = evidence.as_observed(evidence.parse_probes(probes_text))
    today = {**policy, "judged_on": evidence.now()[:10]}
    verdicts = {name: judge.verdict_of(check, probes, today) for name, check in CHECKS.items()}
    return {name: verdict.observed for name, verdict in verdicts.items() if verdict.status == "pending"}
