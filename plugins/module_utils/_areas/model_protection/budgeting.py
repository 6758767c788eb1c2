"""Putting the budget in force, and taking it away."""

from __future__ import annotations

from typing import Any

from ..._core import systemd, units
from ..._core.access.accounts import look_up
from ..._core.enforcement import Enforcement
from ..._core.guard.transaction import Guarded
from ..._core.networks import covers
from ..._core.programs import install_program, remove_program
from ..._core.state import models
from . import keeper, meter, table

CHECKS = ["models.egress_budget"]


def is_stricter(plan: dict[str, Any], old: dict[str, Any] | None) -> bool:
    """Whether it could refuse traffic that passes now."""
    if not plan["blocks"] or not old or not old["blocks"]:
        return bool(plan["blocks"])
    has_fewer = any({*old[name]} - {*plan[name]} for name in ("spared", "interfaces"))
    return plan["bytes"] < old["bytes"] or has_fewer or not covers(plan["networks"], old["networks"])


def _with_uids(plan: dict[str, Any], old: dict[str, Any] | None) -> dict[str, Any]:
    """So that those who are named are spared while the directory is down. A run in an outage forgets nobody."""
    # Admins take turns at running harden, and none of their logins is to be blocked.
    logins = sorted({*plan["logins"], *(old["logins"] if old else ())})
    names = [*plan["spared"], *logins]
    known = {name: account.uid for name in names if (account := look_up(name))}
    kept = {name: uid for name, uid in (old["spared_uids"] if old else {}).items() if name in names}
    return {**plan, "logins": logins, "spared_uids": {**kept, **known}}


def set_up(guard: Guarded, wanted: dict[str, Any]) -> None:
    run, host = guard.run, guard.host
    old = models.budget_plan(host)
    plan, text = _with_uids(wanted, old), None
    if is_stricter(plan, old) and not run.may_disrupt("block users who are over the budget", CHECKS):
        if old and old["blocks"]:
            # Sparing somebody need not wait.
            plan = _with_uids(
                {**old, "logins": plan["logins"], "spared": sorted({*old["spared"], *plan["spared"]})}, old
            )
            text = host.read(table.RULES)
        else:
            plan["blocks"] = False
    before = len(run.changes)
    install_program(run, keeper.PROGRAM, keeper)
    is_reloaded = units.install(run, keeper.UNIT, CHECKS)
    # It removes the table if there is no plan.
    guard.after_undoing(f"systemctl --no-block try-restart {keeper.UNIT}")
    guard.write(table.RULES, text or run.text(table.RULES, limit=table.LIMIT * plan["blocks"]))
    guard.write(models.BUDGET_PLAN, models.render(plan), 0o600)
    if is_reloaded or run.changes[before:] or not systemd.is_active(host, keeper.UNIT):
        run.run(["systemctl", "restart", keeper.UNIT])


def take_away(run: Enforcement) -> None:
    host = run.host
    was_there = any(map(host.exists, (models.BUDGET_PLAN, keeper.PROGRAM)))
    units.uninstall(run, [keeper.UNIT], [])
    if was_there and host.which("nft") and table.fingerprint(host) and run.change(f"delete the table {models.TABLE}"):
        table.delete(host)
    for path in (models.BUDGET_PLAN, table.RULES, meter.USAGE):
        run.remove(path)
    remove_program(run, keeper.PROGRAM)
