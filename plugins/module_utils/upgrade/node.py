"""The host's half of each step of `upgrade`."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from .. import deferred
from ..busy import doubt, running_work
from ..enforcement import Enforcement, Refused
from ..gpu import pci
from ..host import Unreadable
from ..incident import state as incident
from ..probes.platform import system
from ..text import version_key
from . import drains, health, state

Request = dict[str, Any]


def _schedulers(run: Enforcement, request: Request) -> tuple[drains.Slurm, drains.Site]:
    return drains.Slurm(run), drains.Site(run, request)


def _obstacle(run: Enforcement, request: Request) -> str | None:
    if run.host.exists(incident.PATH):
        return incident.CONTAINED
    return next(filter(None, (each.obstacle() for each in _schedulers(run, request))), None)


def survey(run: Enforcement, request: Request) -> dict[str, Any]:
    record = state.read(run.host)
    kernels = run.host.names("/lib/modules") or []
    models = sorted({str(gpu["pci_id"]) for gpus in pci.list_gpus(run.host).values() for gpu in gpus})
    return {
        "kind": [system(run.host, {})["os"], max(kernels, key=version_key, default=""), *models],
        "doubt": doubt(run.host),
        "left": state.left(run.host, run.host.boot_id()),
        "is_open": record is not None,
        "is_touched": bool(record and record["before"]),
        "kubernetes_node": drains.kubernetes_node(run.host),
        "deferred_roles": [name.removesuffix(".json") for name in run.host.names(deferred.FOLDER) or ()],
        "obstacle": _obstacle(run, request),
    }


def claim(run: Enforcement, request: Request) -> dict[str, Any]:
    state.update(run, run=request["run"])
    return {}


def drain(run: Enforcement, request: Request) -> dict[str, Any]:
    claim(run, request)
    return {"kept": [reason for each in _schedulers(run, request) for reason in each.drain()]}


def work(run: Enforcement, request: Request) -> dict[str, Any]:
    state.own(run.host, request["run"])
    found: list[str | None] = []
    try:
        found += [each.work() for each in _schedulers(run, request)]
    except Unreadable as error:
        found.append(str(error))
    return {"work": [*filter(None, found), *running_work(run.host, request["busy_ignore"])]}


def begin(run: Enforcement, request: Request) -> dict[str, Any]:
    record, now = state.own(run.host, request["run"]), health.read(run.host)
    now.update(slurm=drains.Slurm(run).registrations(), allocatable=request["allocatable"])
    if record["before"]:
        # What a failed attempt left is no measure of health, and no version to go back to.
        slurm = {
            name: started and (now["slurm"].get(name) or started) for name, started in record["before"]["slurm"].items()
        }
        state.update(run, before={**record["before"], "boot": now["boot"], "slurm": slurm}, cause=None)
    else:
        state.update(run, before=now, previous=request["previous"], cause=None)
    return {}


def verify(run: Enforcement, request: Request) -> dict[str, Any]:
    before = state.own(run.host, request["run"])["before"]
    was = {gpu["vendor"]: gpu["driver_version"] for gpu in before["gpus"].values() if gpu["driver_version"]}
    try:
        now, registered = health.read(run.host), drains.Slurm(run).registrations()
    except Unreadable as error:
        return {"problems": [str(error)]}
    found = health.problems(before, now, was if request["went_back"] else request["versions"])
    found += [
        f"slurmctld has not accepted {name} again"
        for name, started in before["slurm"].items()
        if started and registered.get(name) in (None, started)
    ]
    return {"problems": found, "boot": now["boot"], "allocatable": before["allocatable"]}


def test_job(run: Enforcement, request: Request) -> dict[str, Any]:
    works, said = drains.site_command(run.host, request, "verify")
    return {"problems": [] if works else [said]}


def own(run: Enforcement, request: Request) -> dict[str, Any]:
    state.own(run.host, request["run"])
    return {}


def resume(run: Enforcement, request: Request) -> dict[str, Any]:
    state.own(run.host, request["run"])
    kept = [reason for each in _schedulers(run, request) for reason in each.resume()]
    if request["left"] is not None:
        state.record_left(run, run.host.boot_id(), request["left"])
    run.remove(state.PATH)
    return {"kept": kept}


def fail(run: Enforcement, request: Request) -> dict[str, Any]:
    record = state.own(run.host, request["run"])
    state.update(run, cause=request["cause"])
    return {"previous": record["previous"]}


VERBS: dict[str, Callable[[Enforcement, Request], dict[str, Any]]] = {
    verb.__name__: verb for verb in (survey, claim, drain, work, begin, verify, test_job, own, resume, fail)
}


def apply(run: Enforcement, params: dict[str, Any]) -> dict[str, Any]:
    request = json.loads(params["request"])
    run.host.timeout = max(run.host.timeout, request["tool_timeout"])
    # It was contained after the survey. Going on would reboot it, or lift the drain that containment relies on.
    if params["step"] not in ("survey", "drain", "fail") and run.host.exists(incident.PATH):
        raise Refused(f"The upgrade stops here, since {incident.CONTAINED}.")
    return {"answer": json.dumps(VERBS[params["step"]](run, request))}
