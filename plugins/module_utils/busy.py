"""Whether a host has work that a change could hurt. What cannot be told counts as work."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence
from fnmatch import fnmatchcase

from . import schedulers
from .docker.api import DockerApi
from .docker.flags import DEFAULT_CONFIG, parse_flags
from .host import Host, Unreadable
from .incident import state as incident
from .processes import NAME_LENGTH, Process, find_daemon, is_system_account, list_processes, user_name

KUBELETS = ("kubelet", "k3s-agent", "k3s-server", "k3s", "kubelite")


def is_ignored(names: Sequence[str], patterns: Sequence[str]) -> bool:
    return any(
        fnmatchcase(name, pattern) or (len(name) == NAME_LENGTH and pattern.startswith(name))
        for name in names
        for pattern in patterns
    )


def trusted_names(process: Process, containers: dict[str, list[str]]) -> list[str]:
    """Its container's names, or a system account's name for it. Any user can give a process a daemon's name."""
    container = process.container()
    return containers.get(container, []) if container else [process.name] * is_system_account(process.uid())


def _api_of(host: Host, dockerd: Process) -> DockerApi:
    """Its file comes last, since that may have changed after it started."""
    flags = parse_flags(dockerd.arguments())
    api = DockerApi(host, flags)
    if not host.exists(api.socket_path):
        with contextlib.suppress(ValueError, TypeError, AttributeError):
            return DockerApi(host, json.loads(host.read(str(flags.get("config-file", DEFAULT_CONFIG))) or "{}"))
    return api


def container_names(host: Host, processes: list[Process]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    if any(find_daemon(processes, kubelet) for kubelet in KUBELETS) and host.which("crictl"):
        names.update(schedulers.pod_containers(host))
    dockerd = find_daemon(processes, "dockerd")
    if dockerd:
        for container in _api_of(host, dockerd).get("/containers/json"):
            names.setdefault(container["Id"], []).extend(name.lstrip("/") for name in container["Names"])
    return names


def _scheduler_work(host: Host, processes: list[Process]) -> list[str]:
    work: list[str | None] = []
    # Daemons in containers count here: some clusters run slurmd or the kubelet that way.
    for process in processes:
        if process.name == "slurmd" and process.uid() == 0:
            work.append(schedulers.slurm_work(host, process))
        elif process.name in KUBELETS and process.uid() == 0:
            work.append(schedulers.kubernetes_work(host, process))
    return [reason for reason in work if reason]


def _running_work(host: Host, ignore: Sequence[str], only_gpu_containers: bool) -> list[str]:
    processes = list_processes(host)
    names = container_names(host, processes)
    work: dict[str, None] = {}
    for process in processes:
        container = process.container()
        known_as = names.get(container or "", [])
        if is_ignored([*known_as, process.name], ignore):
            continue
        if container and (not only_gpu_containers or process.gpu_devices() or process.can_see_a_gpu()):
            work[f"container {known_as[0] if known_as else container[:12]} is running"] = None
        elif not container and not only_gpu_containers and (devices := process.gpu_devices()):
            work[f"{process.name} ({process.pid}, {user_name(process.uid())}) holds {devices[0]}"] = None
    if only_gpu_containers:
        return list(work)
    return [*[incident.CONTAINED] * host.exists(incident.PATH), *work, *_scheduler_work(host, processes)]


def doubt(host: Host) -> str | None:
    """Why the host could not be seen to be idle, even if it were."""
    try:
        processes = list_processes(host)
        container_names(host, processes)
        _scheduler_work(host, processes)
        if any(find_daemon(processes, kubelet) for kubelet in KUBELETS) and not host.which("crictl"):
            return "crictl, which tells a DaemonSet's pods from work, is not on PATH"
    except Unreadable as error:
        return str(error)
    return None


def unasked_schedulers(host: Host) -> list[str]:
    """The schedulers here that only the site's commands can drain or ask, such as `PBS (pbs_mom)`."""
    daemons = {each.name for each in list_processes(host) if is_system_account(each.uid())}
    return [f"{name} ({daemon})" for daemon, name in schedulers.OTHER_DAEMONS.items() if daemon in daemons]


def running_work(
    host: Host,
    ignore: Sequence[str],
    only_gpu_containers: bool = False,
    before_reboot: bool = False,
    site_has_drained: bool = False,
) -> list[str]:
    """Why the host is busy right now; empty when it is idle.

    With `site_has_drained`, the caller asks the site's own commands about `unasked_schedulers`.
    """
    try:
        work = _running_work(host, ignore, only_gpu_containers)
        if not (only_gpu_containers or site_has_drained):
            work += [f"{name} may start a job" for name in unasked_schedulers(host)]
        return work
    except Unreadable as error:
        return [f"it cannot be told whether the host is idle ({error})"]
