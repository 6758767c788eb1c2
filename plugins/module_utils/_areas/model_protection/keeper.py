"""The program gpusec-model-budget. As a service it reads the counters, and loads the table again when another has removed it."""

from __future__ import annotations

import select
import signal
import socket
import sys
import time

from ..._core.host import Host, Unreadable
from ..._core.state import models
from .meter import Meter
from .reports import complain

PROGRAM, UNIT = "/usr/local/sbin/gpusec-model-budget", "gpusec-model-budget.service"
TURN_SECONDS, GLANCE_SECONDS = 5, 0.2
# Netlink's protocol for netfilter, its group for nftables, and the message that a table was deleted.
NETFILTER, NFTABLES_CHANGES, TABLE_DELETED = 12, 1 << 6, (10 << 8 | 2).to_bytes(2, sys.byteorder)


def _was_deleted(changes: socket.socket, seconds: float) -> bool:
    if not select.select([changes], [], [], seconds)[0]:
        return False
    try:
        said = changes.recv(1 << 16)
    except OSError:
        # The queue has overflowed.
        time.sleep(GLANCE_SECONDS)
        return True
    return TABLE_DELETED in said and models.TABLE.split()[1].encode() in said


def _keep(meter: Meter) -> None:
    stops: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _frame: stops.append(number))
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETFILTER) as changes:
        changes.bind((0, NFTABLES_CHANGES))
        while True:
            due = time.monotonic() + TURN_SECONDS
            while not stops and time.monotonic() < due and not _was_deleted(changes, 1):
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
