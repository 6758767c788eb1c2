"""The host's half of `handover`: refuse before any change, then clean step by step."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from ..._core import drains
from ..._core.announce import announce
from ..._core.blocks import is_under
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host, Unreadable
from ..._core.processes import find_daemon, list_processes
from ..._core.state import upgrade as upgrade_state
from ..._core.text import some
from . import gpus, leftovers, scratch, services, state, stores, temporary

TAG = "gpusec-handover"
PRUNE_SECONDS = 3600
Request = dict[str, Any]
Step = tuple[str, Callable[[], str]]


def _refuse_if_busy(run: Enforcement, request: Request) -> None:
    site = drains.Site(run, request)
    asked = (drains.Slurm(run).work(), site.work())
    run.site_has_drained = site.is_member
    if work := [*filter(None, asked), *run.work()]:
        raise Refused(f"The host is busy: {some(work, 4)}. Drain it, and let its work end.")


def _prune_docker(run: Enforcement) -> str:
    docker = ["docker", "--host=unix:///var/run/docker.sock"]
    run.run([*docker, "system", "prune", "--all", "--force"], PRUNE_SECONDS)
    # Another driver's volume may be storage that other hosts share.
    listing = [*docker, "volume", "ls", "--quiet", "--filter=dangling=true", "--filter=driver=local"]
    volumes = run.host.output(listing).split()
    if volumes and run.change(f"remove {len(volumes)} volumes of Docker's"):
        done = run.host.run([*docker, "volume", "rm", "--", *volumes], PRUNE_SECONDS)
        if done.status:
            raise Refused(f"Docker's volumes could not be removed: {done.complaint}")
    return f"removed the stopped containers, the unused images, the build cache and {len(volumes)} local volumes"


def _own_folders(host: Host, request: Request) -> list[str]:
    """Where Ansible has unpacked this module, and the folder that it was sent to."""
    archive = __file__.partition(".zip/")[0]
    return [host.real_path(each) for each in (os.path.dirname(archive), request["remote_folder"]) if each]


def _plan(run: Enforcement, request: Request, left: list[str]) -> list[Step]:
    """Adds to `left` what it will not clean."""
    host, kept = run.host, leftovers.kept_uids(run.host, request["keep_users"])
    if upgrade_state.read(host):
        raise Refused("An upgrade is unfinished, and would put the node back into service. Finish it first.")
    _refuse_if_busy(run, request)
    if (found := leftovers.processes(host, kept)) and not request["kill_leftovers"]:
        raise Refused(
            f"Processes are left: {leftovers.describe(found)}. End them, set gpusec_handover_kill_leftovers, "
            "or name their accounts in gpusec_handover_keep_users."
        )
    steps: list[Step] = [("processes", lambda: leftovers.end_processes(run, kept, request["kill_leftovers"]))]
    if request["gpus"] == "leave":
        left.append("the GPUs, since gpusec_handover_gpus is leave")
    else:
        plan = gpus.plan(host, request["gpus"])
        request["ran_cleaner_shader"] = bool(plan.amd_to_clean)
        left += [f"GPU {address}, which is passed through to virtual machines" for address in plan.passed_through]
        steps.append(("GPUs", lambda: gpus.clean(run, plan, request["modes"], request["ready_timeout"])))
    if find_daemon(list_processes(host), "dockerd") and request["prune_docker"]:
        steps.append(("Docker", lambda: _prune_docker(run)))
    elif host.which("dockerd"):
        cause = "it is not running" if request["prune_docker"] else "gpusec_handover_prune_docker is off"
        left.append(f"Docker's images, containers and volumes, unless they are on scratch, since {cause}")
    steps.append(("IPC", lambda: leftovers.clear_ipc(run, kept)))
    lasting = {place for path in request["lasting_paths"] for place in (path, host.real_path(path))}
    own = [*_own_folders(host, request), *lasting]
    for folder in filter(functools.partial(temporary.vet, host), request["temporary_folders"]):
        left += [
            f"{path}, which the policy names for lasting data" for path in sorted(lasting) if is_under(path, folder)
        ]
        if folder not in lasting:
            steps.append((folder, functools.partial(temporary.clear, run, folder, request["keep_files"], own)))
    # Swap last, since the steps before it free what was swapped out.
    for volume in sorted(scratch.vet(host, request["volumes"]), key=lambda each: each.mount == "swap"):
        steps.append((f"volume {volume.name}", functools.partial(scratch.erase, run, volume)))
    left += [f"the volume {each['name']}, which is not scratch" for each in request["volumes"] if not each["is_random"]]
    return steps


def _look_again(run: Enforcement, request: Request) -> None:
    _refuse_if_busy(run, request)
    found = leftovers.processes(run.host, leftovers.kept_uids(run.host, request["keep_users"]))
    if found and not run.check_mode:
        raise Refused(
            f"Processes have started meanwhile: {leftovers.describe(found)}. Take the tenant's access away first."
        )


def _data_left(run: Enforcement, request: Request, is_pruned: bool) -> dict[str, str]:
    """By runtime. A dry run leaves out what the real one would have erased."""
    erased = [each["mount"] for each in request["volumes"] if each["is_random"] and run.check_mode]
    left = {}
    for runtime in stores.STORES:
        found = [] if runtime == "docker" and is_pruned and run.check_mode else stores.held_by(run.host, runtime)
        if kept := [each.what for each in found if not any(is_under(each.folder, mount) for mount in erased)]:
            left[runtime] = " and ".join(kept)
    return left


def clean(run: Enforcement, request: Request) -> dict[str, Any]:
    """It gives what was done also when it stops part-way, for the record."""
    done: list[dict[str, str]] = []
    left: list[str] = []
    try:
        services.start_stopped(run)
        steps, daemons = _plan(run, request, left), services.running(run.host)
    except (Refused, Unreadable, OSError) as error:
        return {"outcome": "refused", "cause": str(error), "steps": [], "left": []}
    run.write(state.PATH, state.changed(run.host, cause=None), 0o644, show=False)
    for name, step in steps:
        try:
            done.append({"step": name, "result": step()})
            # First, since a scheduler whose daemon is gone is no longer asked.
            services.wait_for(run.host, daemons, request["ready_timeout"])
            _look_again(run, request)
        except (Refused, Unreadable, OSError) as error:
            return {"outcome": "failed", "cause": f"{name}: {error}", "steps": done, "left": left}
    return {
        "outcome": "cleaned",
        "cause": "",
        "steps": done,
        "left": left,
        "data_left": _data_left(run, request, "Docker" in dict(steps)),
        "ran_cleaner_shader": request.get("ran_cleaner_shader", False),
    }


def conclude(run: Enforcement, request: Request) -> dict[str, Any]:
    if request["cause"]:
        run.write(state.PATH, state.changed(run.host, cause=request["cause"]), 0o644, show=False)
    else:
        run.remove(state.PATH)
    announce(run, TAG, [request["announcement"]])
    return {}


def apply(run: Enforcement, request: Request) -> dict[str, Any]:
    run.host.timeout = request["tool_timeout"]
    # No setting lets a hand-over hurt a job, and none holds back what was asked for by name.
    run.disruption = "when_idle"
    return {"clean": clean, "conclude": conclude}[request["verb"]](run, request)
