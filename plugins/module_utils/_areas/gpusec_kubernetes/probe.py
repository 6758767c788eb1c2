"""Evidence on a Kubernetes node. Flags and files can hold credentials, so only named settings are kept."""

from __future__ import annotations

from ..._core import containerd, systemd
from ..._core.host import Host, attempt
from ..._core.observe import Probes
from ..._core.processes import KUBELETS, Process, list_processes
from .evidence import Node

UNITS = tuple(f"{name}.service" for name in ("kubelet", "k3s", "k3s-agent", "rke2-agent", "rke2-server"))


def _containerds(host: Host, processes: list[Process]) -> list[containerd.Containerd]:
    daemons = [each for each in processes if each.name == "containerd" and each.is_the_hosts_own()]
    return [found for found in (containerd.gpu_runtimes(host, each) for each in daemons) if found]


def kubernetes(host: Host, _settings: None) -> Node:
    processes = list_processes(host)
    kubelets = [each for each in processes if each.name in KUBELETS and each.uid() == 0]
    if not kubelets and not any(systemd.command_on_disk(host, unit) for unit in UNITS):
        return {"is_node": False}
    # Here, so that other hosts do not compile it.
    from .node import Reader

    return {
        **Reader(host, processes, kubelets).evidence(),
        "is_node": True,
        "containerd": attempt(_containerds, host, processes),
    }


PROBES: Probes = {"kubernetes": kubernetes}
