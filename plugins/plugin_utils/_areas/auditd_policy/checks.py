"""Checks for the audit system."""

from __future__ import annotations

import functools
from typing import Any

from ....module_utils._areas.auditd_policy.evidence import Evidence
from ....module_utils._core.auditd import HALTING, IMMUTABLE, LOW_SPACE_ACTIONS, PANIC, bounds, is_bounded
from ....module_utils._core.text import some
from ..._judge.base import DRIVER, FIRMWARE, Policy, Verdict, check, failed, passed, passed_if, pending, unknown
from ..._policy import templates

NOT_INSTALLED = failed("auditd is not installed")
RESTING_ON = dict.fromkeys(("model_dirs", "rules"), ("auditd.rules",))


@functools.cache
def _rules(*model_dirs: str) -> str:
    return templates.render("auditd_policy", "rules.j2", {"auditd_policy_model_dirs": model_dirs})


def probe_settings(policy: Policy) -> dict[str, Any]:
    return {"model_dirs": policy["auditd_policy_model_dirs"], "rules": _rules(*policy["auditd_policy_model_dirs"])}


def _once_loaded(config: dict[str, Any], is_good: bool, seen: str) -> Verdict:
    if is_good and not config["loaded"]:
        return pending(f"{seen}, but no running auditd has read auditd.conf since it changed")
    return passed_if(is_good, seen)


@check(
    "auditd.running",
    "auditd is recording",
    "high",
    DRIVER,
    expected="Auditing is enabled in the kernel, and auditd takes its records.",
    why="Without it, a module load or a firmware flash leaves no record of who did it.",
    remedy="Run harden, which installs and starts it.",
    controls=("NIST AU-2", "NIST AU-12", "HIPAA 164.312(b)", "GDPR 32(1)(b)"),
    enforced_by="--skip-tags auditd_policy",
)
def running(probes: Evidence, _policy: Policy) -> Verdict:
    auditd = probes["auditd"]
    if not auditd["installed"]:
        return NOT_INSTALLED
    if not auditd["status"]["enabled"]:
        return failed("auditing is disabled in the kernel")
    if not auditd["status"]["pid"]:
        return failed("no daemon takes the kernel's records")
    if auditd["config"]["local_events"] == "no":
        return failed("auditd.conf has local_events = no")
    return passed("auditd takes the kernel's records")


@check(
    "auditd.rules",
    "The audit rules for a GPU host are loaded",
    "high",
    FIRMWARE,
    expected="The kernel has every rule that this host should have, and none that silences them.",
    why="One bad line stops a rule file from loading, while the service still looks healthy.",
    remedy="Run harden. Remove a silencing rule from /etc/audit/rules.d, or move a `never,exit` after ours. Correct auditd_policy_model_dirs.",
    controls=("NIST AU-2", "NIST AU-12", "HIPAA 164.312(b)", "GDPR 32(1)(b)"),
    enforced_by="--skip-tags auditd_policy",
)
def rules(probes: Evidence, _policy: Policy) -> Verdict:
    if not probes["auditd"]["installed"]:
        return NOT_INSTALLED
    found = probes["auditd"]["rules"]
    if found["silencing"]:
        return failed(f"`{found['silencing'][0]}` keeps events that the rules watch from being recorded")
    if found["absent_model_dirs"]:
        return failed(f"these model folders do not exist, and are not watched: {some(found['absent_model_dirs'])}")
    if found["not_loaded"]:
        seen = f"{len(found['not_loaded'])} of {found['wanted']} rules are not loaded: {some(found['not_loaded'], 2)}"
        return failed(seen) if set(found["not_loaded"]) & set(found["not_configured"]) else pending(seen)
    if not probes["auditd"]["status"]["enabled"]:
        return failed("the rules are loaded, but auditing is disabled")
    if found["remote_model_dirs"]:
        return unknown(
            f"the rules are loaded, but this kernel may miss writes to {some(found['remote_model_dirs'])}, on a network file system"
        )
    return passed(f"all {found['wanted']} rules are loaded")


@check(
    "auditd.immutable",
    "The audit rules are locked until a reboot",
    "medium",
    DRIVER,
    expected="`auditctl -s` shows enabled 2.",
    why="An intruder's first step as root is to delete the rules.",
    remedy="Set auditd_policy_immutable and run harden.",
    controls=("NIST AU-9", "HIPAA 164.312(b)"),
    strict_variable="auditd_policy_immutable",
)
def immutable(probes: Evidence, _policy: Policy) -> Verdict:
    auditd = probes["auditd"]
    if not auditd["installed"]:
        return NOT_INSTALLED
    if auditd["status"]["enabled"] == IMMUTABLE:
        return passed("the rules are locked")
    if f"-e {IMMUTABLE}" in auditd["controls"]:
        return pending("root can change the rules; they lock at their next load")
    return failed("root can change the rules")


@check(
    "auditd.log_bounds",
    "Audit logs are bounded",
    "medium",
    DRIVER,
    expected="The logs rotate, with a limit on their size and number.",
    why="Logs that grow without end fill the disk, and then jobs or the records stop.",
    remedy="Once the logs are forwarded or archived, set auditd_policy_override_site and run harden. A site that keeps every log on purpose waives this.",
    controls=("NIST AU-4", "HIPAA 164.312(b)"),
)
def log_bounds(probes: Evidence, _policy: Policy) -> Verdict:
    if not probes["auditd"]["installed"]:
        return NOT_INSTALLED
    config = probes["auditd"]["config"]
    if config["write_logs"] == "no":
        return _once_loaded(config, True, "auditd writes no log of its own")
    return _once_loaded(config, is_bounded(config), bounds(config))


@check(
    "auditd.disk_full",
    "A full audit disk does not halt the host",
    "medium",
    DRIVER,
    expected="Neither low space nor a lost record stops the host, unless auditd_policy_disk_full_action asks for that.",
    why="Any user who can make records could otherwise end every job on the host.",
    remedy="Set auditd_policy_override_site and run harden. If the host must halt, say so in auditd_policy_disk_full_action.",
    controls=("NIST AU-5", "GDPR 32(1)(b)"),
)
def disk_full(probes: Evidence, policy: Policy) -> Verdict:
    auditd = probes["auditd"]
    if not auditd["installed"]:
        return NOT_INSTALLED
    config, wanted = auditd["config"], policy["auditd_policy_disk_full_action"]
    seen = f"disk_full_action is {config['disk_full_action']}"
    if wanted in HALTING:
        return _once_loaded(config, config["disk_full_action"] == wanted, f"{seen}, and the policy asks for {wanted}")
    halting = [f"{name} is {config[name]}" for name in LOW_SPACE_ACTIONS if config[name] in HALTING]
    if not halting and auditd["status"]["failure"] == PANIC:
        seen = "the kernel panics when it loses a record (-f 2)"
        modes = [line for line in auditd["controls"] if line.startswith("-f")]
        return pending(seen) if modes and modes[-1] != f"-f {PANIC}" else failed(seen)
    return _once_loaded(config, not halting, some(halting) or seen)


@check(
    "auditd.lost_records",
    "No audit record was lost",
    "low",
    DRIVER,
    expected="The kernel has dropped no record since boot.",
    why="A gap in the log can hide the one event that mattered.",
    remedy="Boot with audit_backlog_limit=8192, and look for a noisy rule. `auditctl --reset-lost` clears the count.",
    controls=("NIST AU-5", "NIST AU-12", "HIPAA 164.312(b)"),
)
def lost_records(probes: Evidence, _policy: Policy) -> Verdict:
    if not probes["auditd"]["installed"]:
        return NOT_INSTALLED
    status = probes["auditd"]["status"]
    if not status["enabled"]:
        return failed("auditing is disabled, so every record is lost")
    return passed_if(not status["lost"], f"{status['lost']} records lost since boot")
