"""Whether a host has work that a change could hurt. What cannot be told counts as work."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence
from fnmatch import fnmatchcase

from . import schedulers, systemd
from .docker import requests
from .docker.api import DockerApi
from .docker.flags import DEFAULT_CONFIG, parse_flags
from .flashing import flashes
from .host import Host, Unreadable
from .processes import KUBELETS, NAME_LENGTH, Process, find_daemon, is_person, is_system_account, list_processes
from .state import incident
from .workloads import Workloads

DOCKER_PLUGIN = "kind:DockerPlugin"
# Their clients count by themselves.
VENDORS_DAEMONS = (
    *("nvidia-persistenced", "nv-fabricmanager", "nv-hostengine", "dcgm-exporter", "nvidia-imex", "nvidia-powerd"),
    *("nvidia-gridd", "nvidia-topologyd", "nvidia-vgpud", "nvidia-vgpu-mgr", "nvlsm", "nvsm_*"),
    *("nvidia-cuda-mps-control", "nvidia-cuda-mps-server", "rdcd", "gpuagent", "amd-metrics-exporter"),
)
LOGIN_SCREEN = (
    *("Xorg", "gdm-session-worker", "lightdm", "sddm-helper"),
    *("user:gdm", "user:gdm-greeter*", "user:Debian-gdm", "user:lightdm", "user:sddm"),
)
# Parts of the host, whatever gpusec_busy_ignore holds.
NEVER_WORK = (
    *(*VENDORS_DAEMONS, *LOGIN_SCREEN, schedulers.STATIC_POD, DOCKER_PLUGIN),
    *(f"DaemonSet:{pods}" for pods in ("kube-system/*", "*gpu-operator/*", "kube-amd-gpu/*", "*/nvidia-*")),
)


def is_ignored(names: Sequence[str], patterns: Sequence[str]) -> bool:
    return any(
        fnmatchcase(name, pattern) or (len(name) == NAME_LENGTH and pattern.startswith(name))
        for name in names
        for pattern in patterns
    )


def trusted_names(process: Process, containers: dict[str, list[str]]) -> list[str]:
    """Its container's names, or a system account's name for it. Any user can give a process a daemon's name."""
    container = process.container()
    if container and any(group.startswith("/user.slice/") for group in process.control_groups()):
        return []
    return containers.get(container, []) if container else [process.name] * is_system_account(process.uid())


def _api_of(host: Host, dockerd: Process) -> DockerApi:
    """Its file comes last, since that may have changed after it started."""
    flags = parse_flags(dockerd.arguments())
    api = DockerApi(host, flags)
    if not host.exists(api.socket_path):
        with contextlib.suppress(ValueError, TypeError, AttributeError):
            return DockerApi(host, json.loads(host.read(str(flags.get("config-file", DEFAULT_CONFIG))) or "{}"))
    return api


def _kubelet(processes: list[Process]) -> Process | None:
    return next(filter(None, (find_daemon(processes, name) for name in KUBELETS)), None)


def _is_a_daemons_name(name: str) -> bool:
    return is_ignored([name], (*VENDORS_DAEMONS, *LOGIN_SCREEN))


def container_names(host: Host, processes: list[Process]) -> dict[str, list[str]]:
    kubelet, dockerd = _kubelet(processes), find_daemon(processes, "dockerd")
    names = schedulers.pod_containers(host, kubelet) if kubelet else {}
    # Any user of the cluster can name a pod after a vendor's daemon. Its name with the namespace is left.
    names = {pod: [name for name in known if not _is_a_daemons_name(name)] for pod, known in names.items()}
    if dockerd:
        api = _api_of(host, dockerd)
        for container in api.get("/containers/json"):
            known_as = [name.lstrip("/") for name in container["Names"]]
            names[container["Id"]] = [*names.get(container["Id"], ()), *known_as]
        if {each.container() for each in processes} - {None, *names}:
            # Unnamed, a plugin counts as work.
            with contextlib.suppress(Unreadable):
                names.update({each["Id"]: [each["Name"], DOCKER_PLUGIN] for each in api.find("/plugins") or ()})
    return names


def _docker_work(host: Host, processes: list[Process], ignore: Sequence[str]) -> list[str]:
    """What no process shows."""
    dockerd = find_daemon(processes, "dockerd")
    if not dockerd:
        return []
    api = _api_of(host, dockerd)
    restarting = [each for each in api.get("/containers/json") if each.get("State") == "restarting"]
    names = [[name.lstrip("/") for name in each["Names"]] for each in restarting]
    between_runs = [f"container {each[0]} is restarting" for each in names if not is_ignored(each, ignore)]
    return [*between_runs, *requests.being_served(api, dockerd)]


def _scheduler_work(host: Host, processes: list[Process]) -> list[str]:
    work: list[str | None] = []
    # Daemons in containers count here: some clusters run slurmd or the kubelet that way.
    for process in processes:
        if process.name == "slurmd" and process.uid() == 0:
            work.append(schedulers.slurm_work(host, process))
        elif process.name in KUBELETS and process.uid() == 0:
            work.append(schedulers.kubernetes_work(host, process))
    return [reason for reason in work if reason]


def _unasked_schedulers(processes: list[Process], ignore: Sequence[str]) -> list[str]:
    daemons = [each for each in processes if schedulers.other_scheduler(each) and not is_ignored([each.name], ignore)]
    # A user's own is that user's process. A service may run under any account.
    of_the_site = [each for each in daemons if not is_person(each.uid()) or _is_in_a_service(each)]
    return sorted(set(filter(None, map(schedulers.other_scheduler, of_the_site))))


def _is_in_a_service(process: Process) -> bool:
    return any(group.startswith("/system.slice/") for group in process.control_groups())


def unasked_schedulers(host: Host) -> list[str]:
    """The schedulers here that only the site's commands can drain or ask, such as `PBS (pbs_mom)`."""
    return _unasked_schedulers(list_processes(host), ())


def doubt(host: Host) -> str | None:
    """Why the host could not be seen to be idle, even if it were."""
    try:
        processes = list_processes(host)
        container_names(host, processes)
        _scheduler_work(host, processes)
        if (kubelet := _kubelet(processes)) and not schedulers.crictl(host, kubelet):
            return "crictl, which tells a DaemonSet's pods from work, is not on PATH"
    except Unreadable as error:
        return str(error)
    return None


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
    work: list[str] = []
    ignore = [*NEVER_WORK, *ignore]
    try:
        processes = list_processes(host)
        if not only_gpu_containers:
            work += [*[incident.CONTAINED] * host.exists(incident.PATH), *flashes(host, processes)]
        workloads = Workloads(
            host, processes, container_names(host, processes), lambda names: is_ignored(names, ignore)
        )
        if only_gpu_containers:
            return workloads.gpu_containers()
        work += _scheduler_work(host, processes)
        if not site_has_drained:
            work += [f"{name} may start a job" for name in _unasked_schedulers(processes, ignore)]
        work += [*workloads.work(before_reboot), *_docker_work(host, processes, ignore)]
        if before_reboot and systemd.shutdown_blockers(host):
            work.append("a lock blocks a reboot, as `systemd-inhibit --list` shows")
    except Unreadable as error:
        work.append(f"it cannot be told whether the host is idle ({error})")
    return work
