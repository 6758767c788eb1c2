"""One run of the collector. The role copies this file to the host with all that it imports, and a timer starts it."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

from ..._core import records
from ..._core.files import replace_file
from ..._core.gpu import pause
from ..._core.gpu.record import Reading
from ..._core.host import Host, Unreadable
from . import events, gpus, holders, paths
from .metrics import Metrics

LONGEST_PAUSE_SECONDS = 3600


def collect(host: Host, settings: dict[str, Any], state: dict[str, Any]) -> tuple[str, list[str]]:
    """The metrics, and what could not be read. `state` is what one run leaves for the next."""
    metrics, problems = Metrics(), []

    @contextlib.contextmanager
    def source(name: str) -> Iterator[list[str]]:
        found: list[str] = []
        try:
            yield found
        except Unreadable as error:
            found.append(str(error))
        metrics.add("telemetry_source_up", not found, source=name)
        problems.extend(found)

    readings: dict[str, Reading] = {}
    with source("gpus") as found, pause.collectors_turn(host) as may_read:
        if may_read:
            state.pop("paused_at", None)
            readings, unread = gpus.read(host, state, metrics)
            found.extend(unread)
        elif time.time() - state.setdefault("paused_at", time.time()) > LONGEST_PAUSE_SECONDS:
            found.append("the GPUs have been left alone for over an hour, for a flash or a change of mode")
    for address, gpu in readings.items():
        gpus.describe(address, gpu, metrics)
    with source("processes"):
        holders.describe(host, readings, settings, metrics)
    with source("journal"):
        events.catch_up(host, state, settings)
    events.describe(state, metrics)
    metrics.add("telemetry_last_run_timestamp_seconds", int(time.time()))
    metrics.add("telemetry_cpu_seconds", round(sum(os.times()[:4]), 3))
    return metrics.text(), problems


def _last_state(host: Host) -> dict[str, Any] | None:
    """A damaged one counts as none, and the counters start again."""
    with contextlib.suppress(Unreadable):
        return records.read(host, paths.STATE, (), "")
    return None


def main(root: str = "/") -> None:
    settings = records.parse(Host(root).read(paths.SETTINGS) or "", paths.SETTINGS, (), "Run harden")
    host = Host(root, settings["tool_timeout"])
    state = _last_state(host) or {"schema_version": 1}
    text, problems = collect(host, settings, state)
    # Once, and not each minute. <4> is journald's mark of a warning.
    sys.stderr.writelines(f"<4>{problem}\n" for problem in problems if problem not in state.get("problems", ()))
    replace_file(host.path(paths.STATE), json.dumps({**state, "problems": problems}).encode(), 0o600)
    replace_file(host.path(paths.METRICS), text.encode(), 0o640)
