"""The role's one call: the record of reads first, and then the budget, under the guard."""

from __future__ import annotations

from typing import Any

from ..._core import systemd, units
from ..._core.enforcement import Enforcement, Refused
from ..._core.guard.transaction import guarded
from ..._core.state import models
from . import budgeting, watching

ROLE = "model_protection"


def _set_up(run: Enforcement, settings: dict[str, Any]) -> dict[str, Any]:
    host, can_audit = run.host, not run.host.is_container()
    if not systemd.is_running(host):
        raise Refused("model_protection needs systemd, which runs its two services.")
    needs = {"auditd": can_audit and not host.which("auditctl"), "nft": settings["budget"] and not host.which("nft")}
    if missing := [name for name, is_missing in needs.items() if is_missing]:
        run.ask_for(missing, [*watching.CHECKS, *budgeting.CHECKS])
        return {}
    if can_audit:
        watching.set_up(run, settings["watch"], settings["will_lock"])
    else:
        run.note(
            "left_out", "record who reads the models", "this host is a container, and the audit system is its machine's"
        )
    if not settings["budget"]:
        budgeting.take_away(run)
        return {}
    return guarded(lambda guard, each: budgeting.set_up(guard, each["budget"]))(run, settings)


def remove(run: Enforcement, watch_plan: dict[str, Any] | None = None) -> None:
    budgeting.take_away(run)
    watching.take_away(run, watch_plan)
    units.uninstall(run, [], [models.SETTINGS, models.STATE])


def apply(run: Enforcement, settings: dict[str, Any]) -> dict[str, Any]:
    result = {}
    if settings["remove"]:
        remove(run, settings["watch"])
    else:
        result = _set_up(run, settings)
    run.record_deferred(ROLE)
    return result
