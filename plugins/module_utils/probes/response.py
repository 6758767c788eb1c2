"""Evidence on a containment, and on a hand-over that has begun."""

from __future__ import annotations

from typing import Any

from ..handover import state as handover_state
from ..host import Host, attempt
from ..incident import frozen, state, tables


def incident(host: Host, _policy: dict[str, Any]) -> dict[str, Any]:
    record = state.read(host)
    if not record:
        # Whoever deleted the record has not released the host.
        return {"is_contained": host.exists(tables.RULES), "is_recorded": False}
    return {
        "is_contained": True,
        "is_recorded": True,
        "id": record["id"],
        "since": record["since"],
        "rules": record["rules"],
        "loaded": attempt(tables.loaded, host) if record["rules"] else None,
        "outlasts_a_reboot": tables.outlasts_a_reboot(host),
        "thawed": attempt(frozen.running, host, record),
    }


def handover(host: Host, _policy: dict[str, Any]) -> dict[str, Any]:
    record = handover_state.read(host)
    return {"is_open": record is not None, "cause": record and record["cause"]}


PROBES = {"incident": incident, "handover": handover}
