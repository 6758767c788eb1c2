"""Evidence on an upgrade that has begun."""

from __future__ import annotations

from ..._core.host import Host
from ..._core.observe import Probes
from ..._core.state.upgrade import read
from .evidence import Upgrade


def upgrade(host: Host, _settings: None) -> Upgrade:
    record = read(host)
    cause, playbook = (record["cause"], record["playbook"]) if record else (None, None)
    return {"is_open": record is not None, "cause": cause, "playbook": playbook}


PROBES: Probes = {"upgrade": upgrade}
