"""Running the areas' probes side by side."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .host import Host
from .parallel import as_they_come

# An area's probes, by their names in the evidence. Each gets the host, and what the area's `probe_settings` gave.
Probes = Mapping[str, Callable[[Host, Any], object]]
Areas = Iterable[tuple[str, Probes]]
# A probe gets this long beyond one tool's limit, to report what it read from other sources.
GRACE_SECONDS = 5


def readers(host: Host, areas: Areas, settings: Mapping[str, Any]) -> Iterator[tuple[str, Callable[[], Any]]]:
    for area, probes in areas:
        for name, probe in probes.items():
            yield name, functools.partial(probe, host, settings.get(area))


def observe(host: Host, areas: Areas, settings: Mapping[str, Any]) -> dict[str, Any]:
    audited = copy.copy(host)
    audited.fresh_answers = {}
    return as_they_come(readers(audited, areas, settings), host.timeout + GRACE_SECONDS)
