"""Evidence on a Kubernetes node. Flags and files can hold credentials, so only named settings are kept."""

from __future__ import annotations

import posixpath

from ..._core import containerd, systemd
from ..._core.busy import KUBELETS
from ..._core.host import Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.processes import Process, list_processes
from . import kubelet
from .evidence import Kubelet, Node


def _running(host: Host, found: list[Process]) -> Kubelet | None:
    if not found:
        return None
    own = [each for each in found if each.name == "kubelet" and not each.container()]
    if len(own) != 1:
        where = "inside a container" if found[0].container() else f"as part of {found[0].name}"
        raise Unreadable(
            f"{len(own)} kubelets run" if own else f"the kubelet runs {where}, whose settings are not read"
        )
    cwd = host.link(f"/proc/{own[0].pid}/cwd") or "/"
    return kubelet.settings(host, own[0].arguments(), cwd, own[0].started())


def _next_start(host: Host) -> Kubelet | None:
    command = systemd.start_command(host, "kubelet.service")
    # What a wrapper script would pass cannot be told.
    if not command or posixpath.basename(command.expanded[0]) != "kubelet":
        return None
    return kubelet.settings(host, command.expanded[1:])


def _containerds(host: Host, processes: list[Process]) -> list[containerd.Containerd]:
    daemons = [each for each in processes if each.name == "containerd" and each.is_the_hosts_own()]
    return [found for found in (containerd.gpu_runtimes(host, each) for each in daemons) if found]


def kubernetes(host: Host, _settings: None) -> Node:
    processes = list_processes(host)
    kubelets = [each for each in processes if each.name in KUBELETS and each.uid() == 0]
    if not kubelets and not systemd.start_command(host, "kubelet.service"):
        return {"is_node": False}
    return {
        "is_node": True,
        "running": attempt(_running, host, kubelets),
        "next_start": attempt(_next_start, host),
        "containerd": attempt(_containerds, host, processes),
    }


PROBES: Probes = {"kubernetes": kubernetes}
