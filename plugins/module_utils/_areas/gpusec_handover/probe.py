"""Evidence on a hand-over that has begun."""

from __future__ import annotations

from ..._core.host import Host
from ..._core.observe import Probes
from . import state
from .evidence import Handover


def handover(host: Host, _settings: None) -> Handover:
    record = state.read(host)
    return {"is_open": record is not None, "cause": record["cause"] if record else None}


PROBES: Probes = {"handover": handover}
