"""Evidence on an upgrade that has begun."""

from __future__ import annotations

from ..._core.observe import Probes
from ..._core.state import upgrade

PROBES: Probes = {"upgrade": lambda host, _settings: upgrade.summary(host)}
