"""Evidence on a containment."""

from __future__ import annotations

from typing import Any

from ..._core import schedulers
from ..._core.busy import container_names, is_ignored, trusted_names
from ..._core.freezing import frozen
from ..._core.host import Host, attempt
from ..._core.observe import Probes
from ..._core.processes import KUBELETS, list_processes
from ..._core.state import incident as state
from . import namespaces, tables
from .evidence import Incident


def _open_to_work(host: Host) -> list[str]:
    """The schedulers that would start work here."""
    found: list[str | None] = []
    for process in list_processes(host):
        if process.name == "slurmd" and process.uid() == 0:
            nodes = schedulers.slurm_nodes(host, process)
            closed = {*schedulers.SLURM_UNSCHEDULABLE, "DRAINING"}
            found += [f"Slurm node {each.name} is not drained" for each in nodes if not each.flags & closed]
        elif process.name in KUBELETS and process.uid() == 0:
            found.append(schedulers.kubernetes_work(host, process))
    return list(dict.fromkeys(filter(None, found)))


def _gpu_work(host: Host, ignore: list[str]) -> list[str]:
    processes = list_processes(host)
    names = container_names(host, processes)
    return [
        f"{each.name} ({each.pid})"
        for each in processes
        if each.gpu_devices() and not is_ignored(trusted_names(each, names), [*ignore, "slurmd"])
    ]


def incident(host: Host, arguments: dict[str, Any]) -> Incident:
    record = state.read(host)
    if not record:
        # Whoever deleted the record has not released the host.
        return {"is_contained": host.exists(tables.RULES), "is_recorded": False}
    return {
        "is_contained": True,
        "is_recorded": True,
        "id": record["id"],
        "since": record["since"],
        "rules": record["rules"],
        "loaded": attempt(tables.loaded, host) if record["rules"] else None,
        "outlasts_a_reboot": tables.outlasts_a_reboot(host),
        "thawed": attempt(frozen.running, host, record),
        "open_containers": attempt(namespaces.without_rules, host) if record["rules"] else [],
        "open_to_work": attempt(_open_to_work, host),
        "started_again": attempt(_gpu_work, host, arguments["busy_ignore"]) if state.has_rebooted(host) else [],
    }


PROBES: Probes = {"incident": incident}
