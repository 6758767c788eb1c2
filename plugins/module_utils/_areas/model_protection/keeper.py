"""The program gpusec-model-budget. As a service it reads the counters, and loads the table again when another has removed it."""

from __future__ import annotations

import signal
import sys
import time

from ..._core.host import Host, Unreadable
from ..._core.state import models
from ..._core.table_watch import TableWatch
from .meter import Meter
from .reports import complain

PROGRAM, UNIT = "/usr/local/sbin/gpusec-model-budget", "gpusec-model-budget.service"
TURN_SECONDS = 5


def _keep(meter: Meter) -> None:
    stops: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _frame: stops.append(number))
    watch = TableWatch(models.TABLE)
    while True:
        due = time.monotonic() + TURN_SECONDS
        while not stops and time.monotonic() < due and not watch.is_deleted_within(1):
            pass
        is_last = bool(stops)
        try:
            meter.turn()
        except Unreadable as error:
            complain(error)
        if is_last:
            return


def main() -> str | None:
    verbs = {"once": Meter.turn, "keep": _keep}
    if len(sys.argv) != 2 or sys.argv[1] not in verbs:
        return f"Usage: gpusec-model-budget {' | '.join(verbs)}"
    try:
        verbs[sys.argv[1]](Meter(Host()))
    except (Unreadable, OSError) as error:
        return f"gpusec-model-budget: {error}"
    return None
