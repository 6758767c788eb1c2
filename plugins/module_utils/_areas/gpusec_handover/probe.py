"""Evidence on a hand-over that has begun."""

from __future__ import annotations

from typing import Any

from ..._core.host import Host
from . import state


def handover(host: Host, _policy: dict[str, Any]) -> dict[str, Any]:
    record = state.read(host)
    return {"is_open": record is not None, "cause": record and record["cause"]}


PROBES = {"handover": handover}
