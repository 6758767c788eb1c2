"""Evidence that every area's checks are judged with."""

from __future__ import annotations

from ..._core import deferred, system
from ..._core.host import Host
from ..._core.observe import Probes


def _system(host: Host, _settings: object) -> system.System:
    return system.system(host)


def _deferred(host: Host, _settings: object) -> dict[str, str]:
    return deferred.read_all(host)


PROBES: Probes = {"system": _system, "deferred": _deferred}
