"""Evidence on an upgrade that has begun."""

from __future__ import annotations

from ..._core.host import Host
from ..._core.observe import Probes
from ..._core.state.upgrade import read
from .evidence import Upgrade


def upgrade(host: Host, _settings: None) -> Upgrade:
    record = read(host)
    return {"is_open": record is not None, "cause": record["cause"] if record else None}


PROBES: Probes = {"upgrade": upgrade}
