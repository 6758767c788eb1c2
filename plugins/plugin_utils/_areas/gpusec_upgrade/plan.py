"""Whether a node needs an upgrade, from what the roles' `vet` tasks registered and from its audit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ....module_utils._core import deferred
from ....module_utils._core.enforcement import BUSY
from ..._evidence import evidence
from ..._judge import judge
from ..._judge.catalogue import CHECKS

STACKS = {"nvidia": "nvidia_stack", "amd": "rocm_stack"}
# All that a host may have a say in, when it goes back.
VERSION_VARIABLES = (
    "nvidia_stack_version",
    "nvidia_stack_modules",
    "nvidia_stack_toolkit_version",
    "rocm_stack_version",
)
DRIVER_CHECKS = ("gpu.driver_loaded", "nvidia.driver_pin", "amd.driver_pin", "gpu.driver_set", "gpu.next_kernel")
KERNEL_CHECK = "platform.kernel_reboot"
# The firmware's own vetting knows better.
FIRMWARE_CHECK = "firmware.updates"


def stacks(task_vars: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    plans = {vendor: task_vars.get(f"__{role}_plan", {}) for vendor, role in STACKS.items()}
    return {vendor: plan for vendor, plan in plans.items() if plan.get("manages")}


def previous_versions(task_vars: Mapping[str, Any]) -> dict[str, str]:
    """The variables that would take the node back."""
    due = [plan for plan in stacks(task_vars).values() if plan["change_due"]]
    return {str(name): str(value) for plan in due for name, value in plan["installed_variables"].items()}


def is_flash_due(task_vars: Mapping[str, Any]) -> bool:
    return bool(task_vars.get("__gpu_firmware_plan", {}).get("change_due"))


def changes(task_vars: Mapping[str, Any]) -> list[str]:
    due = [
        f"{STACKS[vendor]} {plan['wanted_version']}".strip()
        for vendor, plan in stacks(task_vars).items()
        if plan["change_due"]
    ]
    return due + ["GPU firmware"] * is_flash_due(task_vars)


def _pins(task_vars: Mapping[str, Any]) -> dict[str, str]:
    policies = {STACKS[vendor]: task_vars[f"__{STACKS[vendor]}_host"]["policy"] for vendor in stacks(task_vars)}
    return {name: policies[role][name] for role in policies for name in VERSION_VARIABLES if name.startswith(role)}


def new_versions(task_vars: Mapping[str, Any], pending: list[str], node: Mapping[str, Any]) -> list[str]:
    """What the node is to boot into for the first time."""
    pins = {name: value for name, value in _pins(task_vars).items() if value and name.endswith("_version")}
    installed = {
        name: value for plan in stacks(task_vars).values() for name, value in plan["installed_variables"].items()
    }
    new = {name: value for name, value in pins.items() if installed.get(name) != value}
    is_unproved = node["is_touched"] or set(pending) & set(DRIVER_CHECKS)
    if not new and (is_unproved or any(plan["change_due"] for plan in stacks(task_vars).values())):
        new = pins
    kernel = [f"the kernel {node['kernel']}"] * (KERNEL_CHECK in pending)
    return [*(f"{name} {value}" for name, value in new.items()), *kernel]


def targets(task_vars: Mapping[str, Any], pending: list[str], roles: Iterable[str]) -> list[object]:
    """What the node is to end up with, besides firmware. A canary stands only for nodes with the same."""
    # A node that a run left part-way has its driver pending, and is of one kind with those that have yet to get it.
    others = [check for check in pending if check not in DRIVER_CHECKS]
    return [_pins(task_vars), others, [role for role in roles if role not in STACKS.values()]]


def _results(task_vars: Mapping[str, Any], role: str) -> list[Mapping[str, Any]]:
    names = (name for name in task_vars if name.startswith(f"__{role}_"))
    return [task_vars[name] for name in names if isinstance(task_vars[name], Mapping)]


def deferrals(task_vars: Mapping[str, Any], role: str) -> list[Mapping[str, str]]:
    """The notes of the role's last run."""
    notes = (note for result in _results(task_vars, role) for note in result.get("gpusec_notes", ()))
    return [note for note in notes if note["kind"] == "deferred"]


def is_still_asked_for(task_vars: Mapping[str, Any], role: str) -> bool:
    """After the role's dry run: whether it would do more than forget its deferred steps."""
    changed = (result for result in _results(task_vars, role) if result.get("changed"))
    would = (change for result in changed for change in result.get("changes") or ["change something"])
    return bool(deferrals(task_vars, role)) or any(deferred.record_path(role) not in change for change in would)


def put_off(task_vars: Mapping[str, Any], roles: Iterable[str]) -> list[str]:
    """What a role put off because the node seemed busy. It returns success then, and the reboot would prove nothing."""
    notes = [note for role in roles for note in deferrals(task_vars, role)]
    return [f"{note['step']}: {note['reason']}" for note in notes if note["reason"].startswith(BUSY)]


def pending(probes_text: object, policy: Mapping[str, Any]) -> dict[str, str]:
    """What was observed for each check that awaits a restart. The registry speaks for the deferred steps."""
    probes = evidence.as_observed({**evidence.parse_probes(probes_text), "deferred": {}})
    today = {**policy, "judged_on": evidence.now()[:10]}
    verdicts = {
        name: judge.verdict_of(check, probes, today) for name, check in CHECKS.items() if name != FIRMWARE_CHECK
    }
    return {name: verdict.observed for name, verdict in verdicts.items() if verdict.status == "pending"}
