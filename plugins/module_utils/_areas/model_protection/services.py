"""How the watcher and the budget stand."""

from __future__ import annotations

import json
import time
from typing import Any

from ..._core import systemd
from ..._core.clock import wait_until
from ..._core.host import Host, Unreadable
from ..._core.state import models
from . import keeper, meter, rules, table, users, watcher
from .evidence import Budget, Service, Watch

SETTLING_SECONDS = 2


def _service(host: Host, unit: str, plan: dict[str, Any]) -> Service:
    return {
        "is_running": systemd.is_active(host, unit),
        "starts_at_boot": systemd.starts_at_boot(host, unit),
        "plan": plan,
    }


def watch(host: Host) -> Watch | None:
    if host.is_container():
        raise Unreadable("this host is a container: the audit system belongs to the machine that runs it")
    if not (plan := models.watch_plan(host)):
        return None
    try:
        tried = json.loads(host.output([host.path(watcher.PROGRAM), "try", f"{host.timeout:.0f}"]))
    except ValueError as error:
        raise Unreadable(f"{watcher.PROGRAM} gave no answer") from error
    place = watcher.read_place(host)
    return {
        **_service(host, watcher.UNIT, plan),
        "has_rules_file": host.exists(rules.FILE),
        "lag_seconds": round(abs(time.time() - place["caught_up_at"])) if place else None,
        "folders": tried,
    }


def budget(host: Host) -> Budget | None:
    if not (plan := models.budget_plan(host)):
        return None
    service, wanted = _service(host, keeper.UNIT, plan), meter.digest(table.wanted(host, plan))

    def is_loaded() -> bool:
        usage = meter.read_usage(host) or meter.BLANK
        return (usage["table"], usage["rules"]) == (table.fingerprint(host), wanted)

    loaded = wait_until(is_loaded, SETTLING_SECONDS * service["is_running"], 0.5)
    used = (meter.read_usage(host) or meter.BLANK)["used"]
    over = [
        meter.SHARED.get(payer) or users.name(int(payer)) for payer, count in used.items() if count >= plan["bytes"]
    ]
    return {**service, "is_loaded": loaded, "over": sorted(over)}
