"""Running the areas' probes side by side."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from .host import Host
from .parallel import side_by_side

# An area's probes, by their names in the evidence. Each gets the host, and what the area's `probe_settings` gave.
Probes = Mapping[str, Callable[[Host, Any], object]]
# A probe gets this long beyond one tool's limit, to report what it read from other sources.
GRACE_SECONDS = 5


def readers(host: Host, areas: Mapping[str, Probes], settings: Mapping[str, Any]) -> dict[str, Callable[[], Any]]:
    return {
        name: functools.partial(probe, host, settings.get(area))
        for area, probes in areas.items()
        for name, probe in probes.items()
    }


def observe(host: Host, areas: Mapping[str, Probes], settings: Mapping[str, Any]) -> dict[str, Any]:
    return side_by_side(readers(host, areas, settings), host.timeout + GRACE_SECONDS)
