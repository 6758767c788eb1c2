"""Evidence that every area's checks are judged with."""

from __future__ import annotations

from ..._core import deferred
from ..._core.observe import Probes
from ..._core.system import system

PROBES: Probes = {
    "system": lambda host, _settings: system(host),
    "deferred": lambda host, _settings: deferred.read_all(host),
}
