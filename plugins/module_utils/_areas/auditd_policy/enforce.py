"""Putting the audit policy in force."""

from __future__ import annotations

import os
import posixpath
import re
import signal
import time
from typing import Any

from ..._core import auditd
from ..._core.clock import wait_until
from ..._core.enforcement import Enforcement, Refused
from ..._core.files import make_folder
from ..._core.state import models
from ..._core.text import some
from . import rules

ROLE = "auditd_policy"
CHECKS = ("auditd.running", "auditd.rules", "auditd.log_bounds", "auditd.disk_full", "auditd.lost_records")
TOLERANCE_FILE = f"{auditd.RULES_FOLDER}/00-gpusec.rules"
LOCK_FILE = f"{auditd.RULES_FOLDER}/zz-gpusec-lock.rules"
LEAST_BACKLOG = 8192
# What the role sets in the kernel besides the rules, with auditctl's flag for each.
CONTROLS = {"backlog_limit": "-b", "failure": "-f"}
# What distributions ship for a full disk. Any other action is a site's own choice.
STOCK_ACTIONS = ("suspend", "syslog", "ignore")


def wanted_settings(current: dict[str, str], params: dict[str, Any]) -> dict[str, str]:
    def at_least(name: str, least: int) -> str:
        return str(max(int(current[name]) if current[name].isdigit() else 0, least))

    wanted = {}
    # Logs that do not rotate are kept for good, or by a program of the site's.
    if auditd.is_bounded(current) or params["override_site"]:
        # A site that keeps more than the policy asks goes on keeping it.
        wanted["max_log_file"] = at_least("max_log_file", params["log_size_mb"])
        wanted["num_logs"] = at_least("num_logs", params["log_count"])
        wanted["max_log_file_action"] = "rotate"
    action = params["disk_full_action"]
    if action in auditd.HALTING or current["disk_full_action"] in STOCK_ACTIONS or params["override_site"]:
        wanted["disk_full_action"] = action
    if action not in auditd.HALTING and params["override_site"]:
        wanted = {name: "syslog" for name in auditd.LOW_SPACE_ACTIONS if current[name] in auditd.HALTING} | wanted
    return {name: value for name, value in wanted.items() if current[name] != value}


def with_settings(text: str, settings: dict[str, str]) -> str:
    for name, value in settings.items():
        text, found = re.subn(rf"(?im)^[ \t]*{name}[ \t]*=[^\r\n]*", f"{name} = {value}", text)
        if not found:
            text = text.rstrip("\n") + f"\n{name} = {value}\n"
    return text


def set_logs_aside(run: Enforcement, log_file: str) -> str | None:
    """Before tighter bounds, under which rotation would delete some. It gives the folder that has them."""
    folder, name = posixpath.split(log_file)
    logs = [each for each in run.host.names(folder) or () if re.fullmatch(rf"{re.escape(name)}(\.\d+)?", each)]
    kept = f"{folder}/kept-{time.strftime('%Y%m%d-%H%M%S')}"
    if logs and run.change(f"link {len(logs)} logs into {kept}"):
        make_folder(run.host.path(kept), 0o700)
        for log in logs:
            os.link(run.host.path(f"{folder}/{log}"), run.host.path(f"{kept}/{log}"))
        return kept
    return None


def _note_site_setting(run: Enforcement, step: str, setting: str) -> None:
    run.note("left_out", step, f"the site has {setting}; auditd_policy_override_site replaces that")


def _note_site_config(run: Enforcement, config: dict[str, str], action: str) -> None:
    if not auditd.is_bounded(config) and config["write_logs"] != "no":
        _note_site_setting(run, "bound the audit logs", f"auditd keep every log ({auditd.bounds(config)})")
    halting = [f"{name} = {config[name]}" for name in auditd.LOW_SPACE_ACTIONS if config[name] in auditd.HALTING]
    if halting and action not in auditd.HALTING:
        _note_site_setting(run, "keep a full audit disk from halting the host", some(halting))


def _failure_mode(run: Enforcement, status: dict[str, int], params: dict[str, Any]) -> int | None:
    """None leaves it to the site, whose rules may have the kernel panic on a lost record."""
    if not params["manage_logs"] or params["disk_full_action"] in auditd.HALTING:
        return None
    modes = [line[2:].strip() for line in auditd.configured_lines(run.host, but=auditd.RULES_FILE) if line[1:2] == "f"]
    if params["override_site"] or str(auditd.PANIC) not in [str(status["failure"]), *modes[-1:]]:
        return 1
    _note_site_setting(run, "keep a lost audit record from halting the host", f"-f {auditd.PANIC}")
    return None


def restart(run: Enforcement) -> None:
    """By signal and start, because RHEL's unit refuses `systemctl restart`."""
    process = auditd.daemon(run.host)
    if process and run.change("stop auditd"):
        os.kill(process.pid, signal.SIGTERM)
        ask = ["systemctl", "is-active", "auditd.service"]
        if not wait_until(lambda: run.host.run(ask).stdout.strip() in ("inactive", "failed"), 30, 0.2):
            raise Refused("auditd did not stop within 30 s; see `systemctl status auditd`")
    run.run(["systemctl", "start", "auditd.service"])


def may_restart(run: Enforcement) -> bool:
    """While auditd is away records can be lost, and at failure mode 2 the kernel then panics."""
    could_panic = auditd.daemon(run.host) and auditd.kernel_status(run.host)["failure"] == auditd.PANIC
    return not could_panic or run.may_disrupt("restart auditd")


def _configure_daemon(run: Enforcement, params: dict[str, Any]) -> None:
    before = run.host.read(auditd.CONFIG)
    if before is None:
        raise Refused(f"{auditd.CONFIG} is missing. Reinstall the audit package to get it back.")
    current = auditd.parse_config(before)
    settings = wanted_settings(current, params) if params["manage_logs"] else {}
    if params["manage_logs"]:
        _note_site_config(run, current | settings, params["disk_full_action"])
    is_newly_bounded = auditd.is_bounded(current | settings) and not auditd.is_bounded(current)
    if is_newly_bounded and (kept := set_logs_aside(run, current["log_file"])):
        run.note("warning", "bound the audit logs", f"auditd kept every log until now; those are in {kept}")
    changed = run.write(auditd.CONFIG, with_settings(before, settings))
    if (changed or not auditd.config_is_loaded(run.host)) and may_restart(run):
        try:
            restart(run)
        except Refused as error:
            if not changed:
                raise
            run.write(auditd.CONFIG, before, show=False)
            run.host.run(["systemctl", "start", "auditd.service"])
            raise Refused(
                f"auditd did not start with the new {auditd.CONFIG}, so the old one is restored: {error}"
            ) from error
    # `systemctl enable` reloads the manager, through update-rc.d even with --no-reload.
    if run.host.run(["systemctl", "is-enabled", "--quiet", "auditd.service"]).status and run.may_reload_systemd(
        "start auditd at boot"
    ):
        run.run(["systemctl", "enable", "auditd.service"])


def own_rules(loaded: list[str]) -> list[str]:
    """But for those of model_protection, which loads and removes its own."""
    return [rule for rule in loaded if re.search(r"(-k |key=)gpusec_", rule) and f"{models.STATE}/" not in rule]


def unload(run: Enforcement, rule: str) -> None:
    run.run(["auditctl", {"-w": "-W", "-a": "-d"}[rule[:2]], *rule.split()[1:]])


def _load_rules(
    run: Enforcement, wanted: list[str], loaded: list[str], status: dict[str, int], failure_mode: int | None
) -> bool:
    """Say whether the kernel now has exactly the wanted rules of ours."""
    surplus = rules.missing_from(wanted, own_rules(loaded))
    has_mode = failure_mode in (None, status["failure"])
    is_current = status["enabled"] and has_mode and status.get("backlog_limit", 0) >= LEAST_BACKLOG
    if is_current and not surplus and not rules.missing_from(loaded, wanted):
        return True
    if status["enabled"] == auditd.IMMUTABLE:
        run.defer("load the new audit rules", "the rules are immutable until the next reboot")
        return False
    if not run.change("load the audit rules"):
        return True
    if not status["enabled"]:
        run.run(["auditctl", "-e", "1"])
    said = run.host.run(["augenrules", "--load"])
    if surplus and auditd.kernel_status(run.host)["enabled"] != auditd.IMMUTABLE:
        # With no -D among the site's files, a load only adds.
        for rule in rules.missing_from(wanted, auditd.loaded_rules(run.host)):
            if rule in surplus:
                unload(run, rule)
    missing = rules.missing_from(auditd.loaded_rules(run.host), wanted)
    if missing:
        raise Refused(f"The kernel did not take these audit rules: {some(missing)}. augenrules said: {said.complaint}")
    return True


def _enforce(run: Enforcement, params: dict[str, Any]) -> None:
    host = run.host
    for folder in params["model_dirs"]:
        if not host.exists(folder):
            run.note("left_out", f"watch {folder}", "it does not exist")
    wanted, status = rules.wanted_rules(host, run.text("rules.j2")), auditd.kernel_status(host)
    failure_mode = _failure_mode(run, status, params)
    backlog = max(status.get("backlog_limit", 0), LEAST_BACKLOG)
    controls = f"-b {backlog}" + f"\n-f {failure_mode}" * bool(failure_mode)
    run.keep("kernel", "backlog_limit", status.get("backlog_limit", backlog), backlog)
    run.keep("kernel", "failure", status["failure"], failure_mode or status["failure"])
    run.put(TOLERANCE_FILE)
    run.put(auditd.RULES_FILE, controls=controls, rules="\n".join(wanted))
    if not params["immutable"]:
        run.remove(LOCK_FILE)

    if failure_mode not in (None, status["failure"]) and status["enabled"] != auditd.IMMUTABLE:
        run.run(["auditctl", "-f", str(failure_mode)])
    _configure_daemon(run, params)
    # The kernel is asked again only after a change.
    status, loaded = auditd.kernel_status(host) if run.changes else status, auditd.loaded_rules(host)
    is_loaded = _load_rules(run, wanted, loaded, status, failure_mode)
    if run.changes:
        status, loaded = auditd.kernel_status(host), auditd.loaded_rules(host)
    if silencers := rules.silencing(loaded, wanted):
        reason = f"`{silencers[0]}` in {auditd.RULES_FOLDER} keeps them from being recorded: remove it"
        run.note("left_out", "audit system calls", reason)
    # Lock only a set that is known to work, since nothing but a reboot unlocks it.
    elif params["immutable"]:
        run.put(LOCK_FILE)
        if is_loaded and status["enabled"] != auditd.IMMUTABLE:
            run.run(["auditctl", "-e", str(auditd.IMMUTABLE)])


def apply(run: Enforcement, params: dict[str, Any]) -> None:
    if run.host.is_container():
        reason = "this host is a container, and the audit system is its machine's"
        run.note("left_out", "apply the audit policy", reason)
    elif run.host.which("auditd") and run.host.which("auditctl"):
        _enforce(run, params)
    else:
        run.ask_for(["auditd"], [*CHECKS, *["auditd.immutable"] * params["immutable"]])
    run.record_deferred(ROLE)
