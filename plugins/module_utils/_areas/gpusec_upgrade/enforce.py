"""The host's half of each step of `upgrade`, and of a rolling `harden`."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable
from typing import Any

from ..._core import deferred, drains, hold, kernels
from ..._core.busy import doubt, running_work, unasked_schedulers
from ..._core.docker import stopped
from ..._core.enforcement import Enforcement, Refused
from ..._core.flashing import flashes
from ..._core.gpu import cdi, health, pci
from ..._core.host import Host, Unreadable
from ..._core.processes import list_processes
from ..._core.state import firmware, incident, upgrade
from ..._core.system import system
from . import containers, kernel

Request = dict[str, Any]
AWAITS_UPGRADE = "an upgrade of it is running or unfinished, so leave its drain to upgrade"
# In a control group's path, with dashes or underscores.
POD_UID = re.compile(r"pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})")


def _schedulers(run: Enforcement, request: Request) -> tuple[drains.Slurm, drains.Site]:
    reason = drains.ROLL_OUTS[request["playbook"]]
    return drains.Slurm(run, reason), drains.Site(run, request, reason)


def _reboots(request: Request) -> bool:
    return bool(request["playbook"] == "upgrade")


def _awaits_upgrade(host: Host, request: Request) -> bool:
    """Such a node may have a driver that only a reboot makes whole, so harden must not give it back."""
    record = upgrade.read(host)
    return bool(record and record["playbook"] == "upgrade" and not _reboots(request))


def _obstacle(run: Enforcement, request: Request) -> str | None:
    if run.host.exists(incident.PATH):
        return incident.CONTAINED
    if _awaits_upgrade(run.host, request):
        return AWAITS_UPGRADE
    slurm, site = _schedulers(run, request)
    try:
        found = slurm.obstacle()
    except Unreadable:
        # A node with no files of its own loses the controller's when slurmd stops.
        if slurm.slurmd:
            raise
        found = "slurmd is enabled but does not run, and Slurm cannot be asked from here. Start it"
    return found or site.obstacle()


def survey(run: Enforcement, request: Request) -> dict[str, Any]:
    record = upgrade.read(run.host)
    models = sorted({str(gpu["pci_id"]) for gpus in pci.list_gpus(run.host).values() for gpu in gpus})
    return {
        "os": system(run.host)["os"],
        "kernel": next(reversed(kernels.in_play(run.host)), ""),
        "models": models,
        "unasked_schedulers": unasked_schedulers(run.host),
        "has_unsettled_firmware": bool(firmware.in_state(run.host, "flashing", "staged")),
        "doubt": doubt(run.host),
        "left": upgrade.left(run.host, run.host.boot_id()),
        "is_open": record is not None,
        "is_touched": bool(record and record["before"]),
        "is_staged": bool(record and record["is_staged"]),
        "kubernetes_node": drains.kubernetes_node(run.host),
        "deferred": deferred.steps_by_role(run.host),
        "obstacle": _obstacle(run, request),
    }


def forget(run: Enforcement, request: Request) -> None:
    for role in request["roles"]:
        run.remove(deferred.record_path(role))


def progress(run: Enforcement, _request: Request) -> dict[str, Any]:
    return {"deferred": deferred.steps_by_role(run.host), "flashing": flashes(run.host)}


def claim(run: Enforcement, request: Request) -> None:
    if _awaits_upgrade(run.host, request):
        raise Refused(f"It was not drained, since {AWAITS_UPGRADE}.")
    upgrade.update(run, run=request["run"], playbook=request["playbook"])


def drain(run: Enforcement, request: Request) -> dict[str, Any]:
    claim(run, request)
    return {"kept": [reason for each in _schedulers(run, request) for reason in each.drain()]}


def _pods_that_hold_a_gpu(host: Host) -> list[str]:
    groups = [host.read(f"/proc/{each.pid}/cgroup") or "" for each in list_processes(host) if each.gpu_devices()]
    return sorted({uid.replace("_", "-") for uid in POD_UID.findall("".join(groups))})


def work(run: Enforcement, request: Request) -> dict[str, Any]:
    upgrade.own(run.host, request["run"])
    found: list[str | None] = []
    try:
        found += [each.work() for each in _schedulers(run, request)]
    except Unreadable as error:
        found.append(str(error))
    ignored, is_drained = [*request["busy_ignore"], *request["pods"]], bool(request["commands"]["drain"])
    found += running_work(run.host, ignored, before_reboot=_reboots(request), site_has_drained=is_drained)
    return {"work": list(filter(None, found)), "gpu_pods": _pods_that_hold_a_gpu(run.host) if request["pods"] else []}


def begin(run: Enforcement, request: Request) -> None:
    record, now = upgrade.own(run.host, request["run"]), health.read(run.host)
    now.update(slurm=drains.Slurm(run).registrations(), allocatable=request["allocatable"])
    if _reboots(request):
        hold.refuse_logins(run.host, "upgrade")
    tried = sorted({*record["tried"], *request["tried"]})
    if record["before"]:
        # What a failed attempt left is no measure of health, and no version to go back to.
        slurm = {
            name: started and (now["slurm"].get(name) or started) for name, started in record["before"]["slurm"].items()
        }
        before = {**record["before"], "boot": now["boot"], "slurm": slurm}
        upgrade.update(run, before=before, tried=tried, cause=None, is_staged=False)
    else:
        now["containers"] = containers.working(run.host, (gpu["vendor"] for gpu in now["gpus"].values()))
        now["cdi"] = {path: cdi.naming(text) for path, text in cdi.specifications(run.host).items()}
        upgrade.update(run, before=now, previous=request["previous"], tried=tried, cause=None)


def before_reboot(run: Enforcement, request: Request) -> None:
    upgrade.own(run.host, request["run"])
    stopped.keep_stopped(run)


def verify(run: Enforcement, request: Request) -> dict[str, Any]:
    before = upgrade.own(run.host, request["run"])["before"]
    was = {gpu["vendor"]: gpu["driver_version"] for gpu in before["gpus"].values() if gpu["driver_version"]}
    try:
        now, registered = health.read(run.host), drains.Slurm(run).registrations()
    except Unreadable as error:
        return {"problems": [str(error)]}
    found = health.problems(before, now, was if request["went_back"] else request["versions"], _reboots(request))
    found += kernel.problems(run.host, request)
    found += [
        f"slurmctld has not accepted {name} again"
        for name, started in before["slurm"].items()
        if started and registered.get(name) in (None, started if _reboots(request) else None)
    ]
    return {"problems": found, "boot": now["boot"], "allocatable": before["allocatable"]}


def last_call(run: Enforcement, _request: Request) -> dict[str, Any]:
    return dict(zip(("at", "every"), drains.Slurm(run).last_call()))


def _nvidia_setup(health_record: dict[str, Any]) -> list[tuple[str, str]]:
    gpus = health_record["gpus"].values()
    return [(gpu["driver_version"], gpu.get("mig")) for gpu in gpus if gpu["vendor"] == "nvidia"]


def try_containers(run: Enforcement, request: Request) -> dict[str, Any]:
    """Each way to start a GPU container that worked before must work again."""
    before = upgrade.own(run.host, request["run"])["before"]
    stopped.give_policies_back(run)
    refusals = []
    try:
        cdi.refresh(run, has_changed=_nvidia_setup(before) != _nvidia_setup(health.read(run.host)))
        # One under /run is gone if the service that makes it has failed.
        if not cdi.specifications(run.host):
            for path, options in before.get("cdi", {}).items():
                cdi.generate(run, path, options)
    except Refused as error:
        refusals.append(str(error))
    failures = containers.failures(run.host, before.get("containers", ()))
    found = [*cdi.problems(run.host), *(f"no container starts by `{way}`: {why}" for way, why in failures.items())]
    return {"problems": found + refusals}


def test_job(run: Enforcement, request: Request) -> dict[str, Any]:
    works, said = drains.site_command(run.host, request, "verify")
    return {"problems": [] if works else [said]}


def own(run: Enforcement, request: Request) -> None:
    upgrade.own(run.host, request["run"])


def resume(run: Enforcement, request: Request) -> dict[str, Any]:
    upgrade.own(run.host, request["run"])
    hold.admit_logins(run.host)
    kept = [reason for each in _schedulers(run, request) for reason in each.resume()]
    if request["left"] is not None:
        upgrade.record_left(run, run.host.boot_id(), request["left"])
    run.remove(upgrade.PATH)
    return {"kept": kept}


def stage(run: Enforcement, request: Request) -> None:
    upgrade.own(run.host, request["run"])
    upgrade.record_left(run, run.host.boot_id(), request["left"])
    upgrade.update(run, cause="its new firmware is staged, and has yet to run", is_staged=True, tried=[])


def release(run: Enforcement, request: Request) -> None:
    """After a failure. Users stay out only while a flash may be running."""
    upgrade.own(run.host, request["run"])
    if not flashes(run.host):
        hold.admit_logins(run.host)
    # If Docker does not answer, the next harden does it.
    with contextlib.suppress(Unreadable):
        stopped.give_policies_back(run)


def fail(run: Enforcement, request: Request) -> dict[str, Any]:
    record = upgrade.own(run.host, request["run"])
    upgrade.update(run, cause=request["cause"])
    return {"previous": record["previous"], "flashing": flashes(run.host)}


VERBS: dict[str, Callable[[Enforcement, Request], dict[str, Any] | None]] = {
    verb.__name__: verb
    for verb in (
        *(survey, forget, progress, claim, drain, work, begin, before_reboot, verify),
        *(last_call, try_containers, test_job, own, resume, stage, release, fail),
        *(kernel.vet_kernel, kernel.install_kernel, kernel.keep_kernel, kernel.leave_kernel),
    )
}


def apply(run: Enforcement, request: Request) -> dict[str, Any]:
    run.host.timeout = max(run.host.timeout, request["tool_timeout"])
    # It was contained after the survey. Going on would reboot it, or lift the drain that containment relies on.
    if request["verb"] not in ("survey", "drain", "fail", "release") and run.host.exists(incident.PATH):
        raise Refused(f"The {request['playbook']} stops here, since {incident.CONTAINED}.")
    return {"answer": json.dumps(VERBS[request["verb"]](run, request) or {})}
