"""The host's half of each step of `incident`. A step gives `events` for the timeline, and `problems` that it went past."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any

from ..._core import drains
from ..._core.announce import announce
from ..._core.clock import stamp
from ..._core.enforcement import Enforcement, Refused
from ..._core.freezing import freezer, frozen
from ..._core.freezing.work import Work
from ..._core.guard.transaction import Guarded, guarded, once_settled
from ..._core.host import Unreadable
from ..._core.state import incident
from ..._core.text import some
from . import collect as collector
from . import drivers, network, tables
from .passages import Survey

REASON = "gpusec incident"
TAG = "gpusec-incident"
Request = dict[str, Any]


def _schedulers(run: Enforcement, request: Request) -> dict[str, drains.Slurm | drains.Site]:
    known: dict[str, drains.Slurm | drains.Site] = {
        "Slurm": drains.Slurm(run, REASON),
        "the site's scheduler": drains.Site(run, request, REASON),
    }
    return {name: each for name, each in known.items() if each.is_member}


def collect(run: Enforcement, request: Request) -> dict[str, Any]:
    return collector.collect(run.host, request["hours"])


@contextlib.contextmanager
def _going_past(problems: list[str], outcome: str) -> Iterator[None]:
    try:
        yield
    except (Refused, Unreadable, OSError) as error:
        problems.append(f"{outcome}: {error}")


def _cordon(run: Enforcement, request: Request, events: list[str], problems: list[str]) -> None:
    for name, scheduler in _schedulers(run, request).items():
        with _going_past(problems, f"NOT drained in {name}"):
            kept = scheduler.drain()
            events.append(
                f"was drained already, and whoever resumes it lifts the cordon: {some(kept)}"
                if kept
                else f"drained in {name}"
            )


def _freeze(run: Enforcement, request: Request, events: list[str], problems: list[str]) -> None:
    suspects, ignore = request["suspects"], list(run.busy_ignore)
    remarks, doubts = Work(run.host, suspects["containers"]).remarks(suspects, ignore)
    events += remarks
    problems += doubts
    labels, troubles = freezer.freeze(run, suspects, ignore)
    events.append(f"froze {some(labels, 20)}" if labels else "found nothing more to freeze")
    problems += troubles


def hold(run: Enforcement, request: Request) -> dict[str, Any]:
    """Cordon and freeze. Neither waits for the other to succeed."""
    host, record, node = run.host, incident.read(run.host) or incident.NEW, None
    since = record["since"] or stamp()
    run.write(incident.PATH, incident.changed(host, id=request["id"] or record["id"], since=since), 0o644, show=False)
    events: list[str] = []
    problems: list[str] = []
    with _going_past(problems, "NOT drained"):
        _cordon(run, request, events, problems)
    if request["freezes"]:
        with _going_past(problems, "NOT all frozen"):
            _freeze(run, request, events, problems)
    with _going_past(problems, "its name in Kubernetes is NOT known"):
        node = drains.kubernetes_node(host)
    return {"events": events, "problems": problems, "kubernetes_node": node}


def cut(guard: Guarded, request: Request) -> None:
    run = guard.run
    guard.require_proof()
    if not run.host.which("nft"):
        is_coming = "nftables" in run.packages and run.ask_for(["nftables"])
        if not run.check_mode:
            if is_coming:
                return
            raise Refused(
                "The host has no nft. Install nftables, or set gpusec_disruption to always: the package's scripts reload "
                "systemd, which can take the GPUs from containers."
            )
    survey = Survey(run.host, request)
    passages = survey.find(drains.Slurm(run).is_member, bool(drains.kubernetes_node(run.host)))
    network.cut(guard, passages)
    guard.results.update(
        reachable=[str(each) for each in passages], unreachable_services=survey.warnings, problems=survey.problems
    )


def seal(run: Enforcement, _request: Request) -> dict[str, Any]:
    problems = [f"NOT cut off inside {each}" for each in network.seal(run)]
    return {"events": ["cut the network, open connections included", *network.limits(run.host)], "problems": problems}


def survey(run: Enforcement, _request: Request) -> dict[str, Any]:
    record = incident.read(run.host)
    if record is None and run.host.exists(tables.RULES):
        raise Refused(
            f"It has the rules of a containment, but {incident.PATH} is gone. "
            "Run --tags contain with the same suspects, which records what is frozen, and then recover."
        )
    return {"is_contained": record is not None, "kubernetes_node": drains.kubernetes_node(run.host)}


def compare_drivers(run: Enforcement, _request: Request) -> dict[str, Any]:
    return {"events": drivers.compare(run)}


def _release(run: Enforcement, fate: str) -> list[str]:
    host, record = run.host, incident.read(run.host) or incident.NEW
    count = len(frozen.alive(host, record))
    if count and fate == "refuse":
        raise Refused(
            f"{count} frozen processes are still there. Set gpusec_incident_frozen_work to kill, or to thaw after a false alarm."
        )
    events = [f"{'killed' if fate == 'kill' else 'thawed'} {count} frozen processes"] * bool(count)
    if fate != "thaw":
        if not freezer.let_go(run, record, kills=True):
            raise Refused(f"Processes outlive SIGKILL: {some([str(pid) for pid in frozen.alive(host, record)])}.")
        if peers := network.end_cut_connections(run, record):
            events.append(f"could not end the old connections with {some(peers)}, which may go on")
    network.restore(run)
    if fate == "thaw":
        # Last, so that it wakes to a network.
        freezer.let_go(run, record, kills=False)
    return [*events, "restored the network"]


def release(run: Enforcement, request: Request) -> dict[str, Any]:
    # A revert that is still armed could bring the rules back.
    with contextlib.nullcontext() if run.check_mode else once_settled(run):
        return {"events": _release(run, request["frozen_work"])}


def resume(run: Enforcement, request: Request) -> dict[str, Any]:
    events = []
    for name, scheduler in _schedulers(run, request).items():
        kept = scheduler.resume()
        events.append(f"stays drained for another reason: {some(kept)}" if kept else f"resumed in {name}")
    run.remove(incident.PATH)
    return {"events": [*events, "released"]}


VERBS: dict[str, Callable[[Enforcement, Request], dict[str, Any]]] = {
    verb.__name__: verb for verb in (collect, hold, seal, survey, compare_drivers, release, resume)
}


def apply(run: Enforcement, request: Request) -> dict[str, Any]:
    if "guard" in request:
        return guarded(cut)(run, request)
    run.host.timeout = request["tool_timeout"]
    answer = VERBS[request["verb"]](run, request)
    if said := [*answer.get("events", ()), *answer.get("problems", ())]:
        announce(run, TAG, [f"{request['id'] or 'incident'}: {request['operator']}: {line}" for line in said])
    return {"answer": json.dumps(answer)}
