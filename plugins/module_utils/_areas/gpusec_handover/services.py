"""Stopping services for a step, so that they come back also if the run is killed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from ..._core import systemd
from ..._core.clock import wait_until
from ..._core.docker import stopped as stopped_containers
from ..._core.docker.daemon import UNIT as DOCKER
from ..._core.enforcement import Enforcement, Refused
from ..._core.gpu import health
from ..._core.host import Host
from ..._core.processes import list_processes
from ..._core.text import some
from . import state

SECONDS = 300


def _with_dependants(host: Host, units: Iterable[str]) -> list[str]:
    """Those that are active."""
    found: set[str] = set()
    left = list(units)
    while left:
        unit = left.pop()
        if unit not in found and systemd.is_active(host, unit):
            found.add(unit)
            left += host.output(["systemctl", "show", "--value", systemd.DEPENDANTS, "--", unit]).split()
    return sorted(unit for unit in found if not host.exists(f"/run/systemd/transient/{unit}"))


def running(host: Host) -> set[str]:
    """The daemons that a node needs to take work."""
    return {each.name for each in list_processes(host) if each.name in health.SERVICES and each.uid() == 0}


def wait_for(host: Host, daemons: set[str], seconds: float) -> None:
    if not wait_until(lambda: daemons <= running(host), seconds) and (missing := daemons - running(host)):
        raise Refused(f"{some(sorted(missing))} ran before, and does not now. Start it before the next run.")


def start_stopped(run: Enforcement) -> None:
    if units := (state.read(run.host) or state.NEW)["stopped"]:
        try:
            run.run(["systemctl", "start", "--", *units], SECONDS)
        except Refused as error:
            raise Refused(f"{error} Fix that service, or delete {state.PATH} to go on without it.") from error
        run.write(state.PATH, state.changed(run.host, stopped=[]), 0o644, show=False)
    stopped_containers.give_policies_back(run)


@contextlib.contextmanager
def stopped(run: Enforcement, units: Iterable[str]) -> Iterator[None]:
    active = _with_dependants(run.host, units)
    try:
        if DOCKER in active:
            stopped_containers.keep_stopped(run)
        if active:
            run.write(state.PATH, state.changed(run.host, stopped=active), 0o644, show=False)
            run.run(["systemctl", "stop", "--", *active], SECONDS)
        yield
    finally:
        start_stopped(run)
