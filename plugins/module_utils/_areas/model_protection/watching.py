"""Setting up the record of reads and the decoys, and taking them away."""

from __future__ import annotations

import functools
import os
import posixpath
import re
import shlex
from collections.abc import Callable
from typing import Any

from ..._core import auditd, systemd, units
from ..._core.enforcement import Enforcement
from ..._core.files import make_folder
from ..._core.host import Unreadable
from ..._core.models import decoys, folders
from ..._core.parallel import failure, side_by_side
from ..._core.programs import install_program, remove_program
from ..._core.state import models
from . import rules, watcher

CHECKS = ["models.read_log", "models.decoy"]
ANCHORS = (models.FOLDERS_ANCHOR, models.DECOYS_ANCHOR)


def _in_each(run: Enforcement, step: str, work: Callable[[str], None], listed: list[str]) -> None:
    """A folder that is absent, read-only or on a dead server stops no other."""

    def attempt(folder: str) -> None:
        try:
            work(folder)
        except OSError as error:
            raise Unreadable(error.strerror) from error

    for folder, result in side_by_side(
        {each: functools.partial(attempt, each) for each in listed}, run.host.timeout
    ).items():
        if why := failure(result):
            run.note("left_out", f"{step} {folder}", why)


def _plant(run: Enforcement, name: str, folder: str) -> None:
    with folders.entered(run.host, folder) as real:
        path = posixpath.join(real, name)
        standing = decoys.standing(run.host, path)
        if standing == decoys.FOREIGN:
            raise Unreadable(f"{path} is a file of the site's. Give model_protection_decoy another name")
        if standing == decoys.ABSENT:
            if not run.check_mode:
                decoys.plant(run.host, path)
            run.change(f"add the decoy {path}")


def _uproot(run: Enforcement, name: str, folder: str) -> None:
    if run.host.exists(folder):
        with folders.entered(run.host, folder) as real:
            path = posixpath.join(real, name)
            if decoys.standing(run.host, path) == decoys.PRESENT:
                if not run.check_mode:
                    os.unlink(run.host.path(path))
                run.change(f"remove the decoy {path}")


def _uproot_all(run: Enforcement, plan: dict[str, Any], but: list[str]) -> None:
    listed = [each for each in plan["folders"] if each not in but and plan["decoy"]]
    _in_each(run, f"remove the decoy {plan['decoy']} from", functools.partial(_uproot, run, plan["decoy"]), listed)


def _rules_text(run: Enforcement, plan: dict[str, Any], locks: bool) -> str:
    found: dict[str, list[str]] = {}

    def find(folder: str) -> None:
        found[folder] = rules.equivalents(run.host, folder, plan["decoy"])

    _in_each(run, "record the reads of", find, plan["folders"])
    for folder in (each for each in plan["folders"] if locks and found.get(each) == []):
        why = "a network share cannot be added to audit rules that are locked. Set auditd_policy_immutable to false, and reboot"
        run.note("left_out", f"record the reads of {folder}", why)
    lines = (line for folder in plan["folders"] for line in found.get(folder, ()))
    return rules.for_machine(run.text(rules.FILE, equivalents="\n".join(lines)))


def _put_rules(run: Enforcement, text: str) -> bool:
    if is_changed := run.write(rules.FILE, text, 0o640):
        # For a host that loads /etc/audit/audit.rules at boot.
        run.run(["augenrules"])
    return is_changed


def _load_rules(run: Enforcement, text: str, status: dict[str, int]) -> None:
    lacking = rules.missing(auditd.loaded_rules(run.host), text)
    if status["enabled"] == auditd.IMMUTABLE:
        if _put_rules(run, text) or lacking:
            run.defer(
                "load the audit rules for the model folders", "the rules are immutable until the next reboot", CHECKS
            )
    elif not lacking:
        _put_rules(run, text)
    # At that failure mode, a job that opens files faster than auditd writes would halt the host.
    elif status["failure"] != auditd.PANIC or run.may_disrupt("record the reads of the model folders", CHECKS):
        # All again, since their order counts.
        for rule in (each for each in auditd.loaded_rules(run.host) if models.STATE in each):
            run.run(["auditctl", *shlex.split(re.sub("^-w", "-W", re.sub("^-a", "-d", rule)))])
        for rule in rules.missing([], text):
            run.run(["auditctl", *rule.split()])
        _put_rules(run, text)


def set_up(run: Enforcement, plan: dict[str, Any], will_lock: bool = False) -> None:
    host, old = run.host, models.watch_plan(run.host)
    if old:
        _uproot_all(run, old, but=plan["folders"] if old["decoy"] == plan["decoy"] else [])
    for anchor in ANCHORS:
        if not host.exists(anchor) and run.change(f"make {anchor}"):
            make_folder(host.path(models.STATE), 0o700)
            make_folder(host.path(anchor), 0o700)
    before = len(run.changes)
    install_program(run, watcher.PROGRAM, watcher)
    # Before the decoys, so that a run that stops here leaves none that is not on record.
    run.write(models.WATCH_PLAN, models.render(plan), 0o600)
    if plan["decoy"]:
        _in_each(run, "add a decoy to", functools.partial(_plant, run, plan["decoy"]), plan["folders"])
    status = auditd.kernel_status(host)
    is_locked = status["enabled"] == auditd.IMMUTABLE
    _load_rules(run, _rules_text(run, plan, will_lock or is_locked), status)
    is_reloaded = units.install(run, watcher.UNIT, CHECKS)
    if is_reloaded or run.changes[before:] or not systemd.is_active(host, watcher.UNIT):
        run.run(["systemctl", "restart", watcher.UNIT])
    if old and not is_locked and {*old["folders"]} - {*plan["folders"]}:
        # The kernel forgets every folder, and the watcher tells it again of those that stay.
        run.run(["auditctl", "-t"], rules.AUDITCTL_SECONDS)


def take_away(run: Enforcement, plan: dict[str, Any] | None) -> None:
    """The decoys of `plan` go too, in case the host's own record is lost."""
    units.uninstall(run, [watcher.UNIT], [])
    for each in {repr(each): each for each in (models.watch_plan(run.host), plan) if each}.values():
        _uproot_all(run, each, but=[])
    if run.remove(rules.FILE) and run.host.which("augenrules"):
        run.run(["augenrules"])
    # The kernel drops a rule with its folder, even where the rules are locked.
    units.uninstall(run, [], ANCHORS)
    run.remove(models.WATCH_PLAN)
    remove_program(run, watcher.PROGRAM)
