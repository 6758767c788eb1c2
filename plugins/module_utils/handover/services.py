"""Stopping services for a step, so that they come back also if the run is killed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from .. import systemd
from ..enforcement import Enforcement, Refused
from . import state

SECONDS = 300


def start_stopped(run: Enforcement) -> None:
    if units := (state.read(run.host) or state.NEW)["stopped"]:
        try:
            run.run(["systemctl", "start", "--", *units], SECONDS)
        except Refused as error:
            raise Refused(f"{error} Mend that service, or delete {state.PATH} to go on without it.") from error
        run.write(state.PATH, state.changed(run.host, stopped=[]), 0o644, show=False)


@contextlib.contextmanager
def stopped(run: Enforcement, units: Iterable[str]) -> Iterator[None]:
    active = sorted(unit for unit in set(units) if systemd.is_active(run.host, unit))
    try:
        if active:
            run.write(state.PATH, state.changed(run.host, stopped=active), 0o644, show=False)
            run.run(["systemctl", "stop", "--", *active], SECONDS)
        yield
    finally:
        start_stopped(run)
