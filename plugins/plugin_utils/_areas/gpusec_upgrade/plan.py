"""Whether a node needs an upgrade, from what the roles' `vet` tasks found and from its audit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from ....module_utils._core import deferred
from ....module_utils._core.enforcement import BUSY
from ....module_utils._core.state.upgrade import with_modules
from ..._evidence import evidence
from ..._judge import judge
from ..._judge.catalogue import CHECKS

STACKS = {"nvidia": "nvidia_stack", "amd": "rocm_stack"}
# All that a host may have a say in, when it goes back.
VERSION_VARIABLES = (
    "nvidia_stack_version",
    "nvidia_stack_modules",
    "nvidia_stack_precompiled",
    "nvidia_stack_kernel",
    "nvidia_stack_toolkit_version",
    "rocm_stack_version",
    "rocm_stack_driver_version",
)
DRIVER_CHECKS = ("gpu.driver_loaded", "nvidia.driver_pin", "amd.driver_pin", "gpu.driver_set", "gpu.next_kernel")
KERNEL_CHECK = "platform.kernel_reboot"
# The firmware's own vetting knows better.
FIRMWARE_CHECK = "firmware.updates"


class Stack(TypedDict):
    """What a stack's role found when it vetted the node."""

    manages: bool
    change_due: bool
    # The role's variables as the policy has them, and as they would name what is installed.
    pins: dict[str, str]
    installed_variables: dict[str, str]
    # What the loaded module will report, or "".
    driver_version: str
    # Its modules are precompiled, so it moves the kernel itself.
    owns_kernel: bool


class Firmware(TypedDict):
    change_due: bool
    # The updates that are written, and do not run yet.
    staged: list[str]


# By vendor, for the roles that manage something on the node.
Stacks = Mapping[str, Stack]
# What each task of a role last returned.
Outcomes = list[Mapping[str, Any]]


def previous_versions(stacks: Stacks) -> dict[str, str]:
    """The variables that would take the node back."""
    due = [plan for plan in stacks.values() if plan["change_due"]]
    return {str(name): str(value) for plan in due for name, value in plan["installed_variables"].items()}


def coming_kernels(stacks: Stacks) -> list[str]:
    """Precompiled modules bring their kernel."""
    name = "nvidia_stack_kernel"
    moving = [
        plan
        for plan in stacks.values()
        if plan["pins"].get(name, "") not in ("", plan["installed_variables"].get(name))
    ]
    return [f"the kernel {plan['pins'][name]}" for plan in moving]


def changes(stacks: Stacks) -> list[str]:
    due = {STACKS[vendor]: plan["pins"] for vendor, plan in stacks.items() if plan["change_due"]}
    found = [f"{role} {pins[f'{role}_version']}".strip() for role, pins in due.items()]
    return found + coming_kernels(stacks)


def pinned_versions(stacks: Stacks, only_new: bool = False) -> list[str]:
    """Each is a variable and its value."""
    return [
        f"{name} {value}"
        for plan in stacks.values()
        for name, value in plan["pins"].items()
        if name.endswith("_version") and value[:1].isdigit()
        if not (only_new and plan["installed_variables"].get(name) == value)
    ]


def to_verify(stacks: Stacks, only_new: bool = False) -> list[str]:
    """What is held against `harden` until the node has verified: the versions, and a named kind of NVIDIA's modules."""
    found = pinned_versions(stacks, only_new)
    for plan in stacks.values():
        modules = plan["pins"].get("nvidia_stack_modules", "auto")
        if modules != "auto" and not (only_new and plan["installed_variables"].get("nvidia_stack_modules") == modules):
            found.append(with_modules(plan["pins"]["nvidia_stack_version"], modules))
    return found


def new_versions(stacks: Stacks, pending: list[str], node: Mapping[str, Any]) -> list[str]:
    """What the node is to boot into for the first time."""
    new = pinned_versions(stacks, only_new=True)
    if not new and (node["is_touched"] or set(pending) & set(DRIVER_CHECKS) or changes(stacks)):
        new = pinned_versions(stacks)
    return new + (coming_kernels(stacks) or [f"the kernel {node['kernel']}"] * (KERNEL_CHECK in pending))


def targets(stacks: Stacks, pending: list[str], roles: Iterable[str]) -> list[object]:
    """What the node is to end up with, besides firmware. A canary stands only for nodes with the same."""
    # A node that a run left part-way has its driver pending, and is of one kind with those that have yet to get it.
    others = [check for check in pending if check not in DRIVER_CHECKS]
    return [[plan["pins"] for plan in stacks.values()], others, [role for role in roles if role not in STACKS.values()]]


def deferrals(outcomes: Outcomes) -> list[Mapping[str, str]]:
    return [note for each in outcomes for note in each["gpusec_notes"] or () if note["kind"] == "deferred"]


def is_still_asked_for(role: str, outcomes: Outcomes) -> bool:
    """After the role's dry run: whether it would do more than forget its deferred steps."""
    would = (change for each in outcomes if each["changed"] for change in each["changes"] or ["change something"])
    return bool(deferrals(outcomes)) or any(deferred.record_path(role) not in change for change in would)


def awaits_idleness(note: Mapping[str, str]) -> bool:
    """The other deferred steps await a reboot, or somebody's decision."""
    return note["reason"].startswith(BUSY)


def awaiting_idleness(outcomes: Outcomes) -> list[Mapping[str, str]]:
    return list(filter(awaits_idleness, deferrals(outcomes)))


def put_off(outcomes: Outcomes) -> list[str]:
    """What a role put off because the node seemed busy. It returns success then, and the reboot would prove nothing."""
    return [f"{note['step']}: {note['reason']}" for note in awaiting_idleness(outcomes)]


def pending(probes_text: object, policy: Mapping[str, Any]) -> dict[str, str]:
    """What was observed for each check that awaits a restart. The registry speaks for the deferred steps."""
    probes = evidence.as_observed({**evidence.parse_probes(probes_text), "deferred": {}})
    today = {**policy, "judged_on": evidence.now()[:10]}
    verdicts = {
        name: judge.verdict_of(check, probes, today) for name, check in CHECKS.items() if name != FIRMWARE_CHECK
    }
    return {name: verdict.observed for name, verdict in verdicts.items() if verdict.status == "pending"}
