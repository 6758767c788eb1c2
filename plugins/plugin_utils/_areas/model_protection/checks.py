"""Checks for the model folders."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ....module_utils._areas.model_protection.evidence import Evidence, Service, Trial
from ....module_utils._core.state.models import GB
from ....module_utils._core.text import some
from ..._judge.base import (
    PHYSICAL,
    REMOTE_API,
    SIDE_CHANNEL,
    NotApplicable,
    Policy,
    Verdict,
    check,
    failed,
    or_unknown,
    passed,
    unknown,
    worst,
)
from ..._judge.stored import AT_REST, encrypted
from . import plans
from .policy import DIRS

LONGEST_LAG_SECONDS = 120
RESTING_ON = {
    "readers": ("models.permissions",),
    **dict.fromkeys(("search", "skip"), ("models.stray_copies",)),
    "seconds": (),
}


def probe_settings(policy: Policy) -> dict[str, Any]:
    return {
        "dirs": policy[DIRS],
        "readers": plans.readers(policy),
        "search": policy["model_protection_search_dirs"],
        "skip": policy["model_protection_search_skip"],
        "seconds": policy["model_protection_search_seconds"],
    }


def _folders(policy: Policy) -> list[str]:
    if not policy[DIRS]:
        raise NotApplicable(f"{DIRS} names no folder")
    return list(policy[DIRS])


def _each_folder(policy: Policy, judge: Callable[[str], Verdict]) -> Verdict:
    return worst([or_unknown(functools.partial(judge, folder)) for folder in _folders(policy)], "")


@check(
    "models.permissions",
    "Only the named readers can read the models",
    "high",
    SIDE_CHANNEL,
    expected="By modes, access control lists, groups and the folders above, only root, the folder's owner and model_protection_readers can read a file in it.",
    why="Whoever can read the weights can copy them.",
    remedy="Give the folder to the readers' group, as with `chgrp gpu-user FOLDER && chmod o= FOLDER`, or add them to model_protection_readers.",
    controls=("NIST AC-3", "NIST AC-6", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def permissions(probes: Evidence, policy: Policy) -> Verdict:
    def judge(folder: str) -> Verdict:
        found = probes["model_readers"][folder]
        if strangers := [f"{name} ({how}) can read {path}" for name, (how, path) in found["strangers"].items()]:
            return failed(some(strangers))
        if found["gaps"]:
            return unknown(some(found["gaps"], 3))
        return passed(f"no other can read the {found['files']} files of {folder}")

    return _each_folder(policy, judge)


@check(
    "models.encryption",
    "The models are encrypted at rest",
    "high",
    PHYSICAL,
    expected="Every device under each of model_protection_dirs is encrypted.",
    why="A disk that is stolen, returned or handed on gives up the weights on it.",
    remedy="List a volume for the folder in luks_volumes, and move the models onto it. For network storage, record its server's encryption in a waiver.",
    controls=AT_REST,
)
def encryption(probes: Evidence, policy: Policy) -> Verdict:
    return _each_folder(policy, lambda folder: encrypted(folder, probes["model_storage"][folder]))


@check(
    "models.stray_copies",
    "No copy of the weights lies outside the model folders",
    "medium",
    SIDE_CHANNEL,
    expected="A whole search finds no file of 16 MiB or more that is named like weights, or has the very size of a model's file.",
    why="A copy has none of the folders' protection, and its readers are not recorded.",
    remedy="Delete the copies. List allowed caches and large data sets in model_protection_search_skip, or raise model_protection_search_seconds.",
    controls=("NIST AC-3", "NIST CM-12", "HIPAA 164.310(d)(2)(iii)", "GDPR 5(1)(f)"),
)
def stray_copies(probes: Evidence, policy: Policy) -> Verdict:
    _folders(policy)
    found = probes["model_strays"]
    gaps = some(found["gaps"], 3)
    copies = [
        f"{each['path']} ({each['bytes'] / GB:.2f} GB, {each['owner']}'s{each['like'] and ', the size of ' + each['like']})"
        for each in found["copies"][:5]
    ]
    if copies:
        return failed(f"{found['count']} found, the largest first: {', '.join(copies)}{gaps and '; ' + gaps}")
    if gaps or not found["searched"]:
        return unknown(f"none was found, but {gaps or 'model_protection_search_dirs is empty'}")
    left_out = f"; network file systems were not searched: {some(found['left_out'])}" * bool(found["left_out"])
    return passed(f"none is in {some(found['searched'])}{left_out}")


def _fault(found: Service, unit: str, plan: dict[str, Any]) -> str:
    if differing := [name for name, value in plan.items() if found["plan"].get(name) != value]:
        return f"{unit} has other settings than the policy: {some(differing)}"
    if not found["is_running"]:
        return f"{unit} is not running"
    return "" if found["starts_at_boot"] else f"{unit} does not start at boot"


def _watched(probes: Evidence, policy: Policy, judge: Callable[[str, Trial], Verdict]) -> Verdict:
    _folders(policy)
    if policy["model_protection_remove"]:
        raise NotApplicable("model_protection_remove is set")
    if (found := probes["model_services"]["watch"]) is None:
        return failed("reads of the model folders are not recorded")
    if fault := _fault(found, "gpusec-model-watch", plans.watch_plan(policy)):
        return failed(fault)
    if not found["has_rules_file"]:
        return failed("its audit rules are not in /etc/audit/rules.d, so a reboot would end the record")
    if found["lag_seconds"] is None or found["lag_seconds"] > LONGEST_LAG_SECONDS:
        return failed("gpusec-model-watch is not keeping up with the audit log")
    return _each_folder(policy, lambda folder: judge(folder, found["folders"][folder]))


@check(
    "models.read_log",
    "Opening a model's file is recorded with the user's name",
    "high",
    SIDE_CHANNEL,
    expected="A trial open on each file system of the model folders reaches the audit log, and gpusec-model-watch keeps up with that.",
    why="Without a record, nobody can tell who took the weights, and a bulk read raises no alert.",
    remedy="Run harden, and see `journalctl -u gpusec-model-watch`. Locked audit rules need a reboot, and for a network share auditd_policy_immutable off.",
    controls=("NIST AU-2", "NIST AU-12", "NIST SI-4", "HIPAA 164.312(b)", "GDPR 32(1)(b)"),
    enforced_by="--skip-tags model_protection",
)
def read_log(probes: Evidence, policy: Policy) -> Verdict:
    def judge(folder: str, trial: Trial) -> Verdict:
        if trial["unrecorded"]:
            return failed(f"an open of {some(trial['unrecorded'])} was not recorded")
        return (
            passed(f"an open in {folder} was recorded") if trial["tried"] else unknown(f"{folder} has no file to try")
        )

    return _watched(probes, policy, judge)


@check(
    "models.decoy",
    "Each model folder has a decoy that raises an alert",
    "low",
    SIDE_CHANNEL,
    expected="The decoy is in each folder, and a trial open of it reaches the audit log as a decoy's.",
    why="No job has a reason to read it, so whoever does is copying the folder or looking around.",
    remedy="Run harden, on a host that can write to the folder. If the name is taken, change model_protection_decoy.",
    controls=("NIST SC-26", "NIST SI-4"),
    enforced_by="model_protection_decoy",
)
def decoy(probes: Evidence, policy: Policy) -> Verdict:
    def judge(folder: str, trial: Trial) -> Verdict:
        if trial["decoy"] != "present":
            return failed(f"{folder} has no decoy" + ", but another file of that name" * (trial["decoy"] == "foreign"))
        if not trial["is_decoy_recorded"]:
            return failed(f"an open of the decoy in {folder} was not recorded as one")
        return passed(f"the decoy in {folder} is watched")

    if not policy["model_protection_decoy"]:
        raise NotApplicable("model_protection_decoy is empty")
    return _watched(probes, policy, judge)


@check(
    "models.egress_budget",
    "What each user sends out of the cluster has a budget",
    "medium",
    REMOTE_API,
    expected="The budget's table is loaded as the policy has it, and its service runs.",
    why="At 10 MB/s, a terabyte of weights leaves in 28 hours.",
    remedy="Set model_protection_budget_gb and run harden.",
    controls=("NIST AC-4", "NIST SC-7(10)", "NIST SI-4(4)", "GDPR 32(1)(b)"),
    site_variable="model_protection_budget_gb",
)
def egress_budget(probes: Evidence, policy: Policy) -> Verdict:
    _folders(policy)
    if policy["model_protection_remove"]:
        raise NotApplicable("model_protection_remove is set")
    found, plan = probes["model_services"]["budget"], plans.budget_plan(policy)
    if found is None or not plan:
        return failed("no budget is in force" if plan or found is None else "the policy has no budget")
    # The role adds the port that Ansible connects to.
    del plan["ssh_ports"]
    if fault := _fault(found, "gpusec-model-budget", plan):
        return failed(fault)
    if not found["is_loaded"]:
        return failed("the budget's table is missing, or has been changed")
    over = f"; over it today: {some(found['over'])}" * bool(found["over"])
    return passed(f"it {'blocks' if plan['blocks'] else 'alerts'} at {plan['bytes'] // GB} GB a day{over}")
