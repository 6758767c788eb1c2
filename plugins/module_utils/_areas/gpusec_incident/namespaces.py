"""The networks of containers."""

from __future__ import annotations

from ..._core.host import Host, Unreadable
from ..._core.processes import Process, list_processes
from .tables import TABLE


def container_networks(host: Host) -> list[Process]:
    """One process in each network namespace that belongs to a container."""
    hosts_own = {host.link(f"/proc/{pid}/ns/net") for pid in ("1", "self")}
    found: dict[str, Process] = {}
    for process in list_processes(host):
        namespace = process.container() and host.link(f"/proc/{process.pid}/ns/net")
        if namespace and namespace not in hosts_own:
            found.setdefault(namespace, process)
    return list(found.values())


def inside(process: Process, *argv: str) -> list[str]:
    """A command of the host's, in the process's network."""
    return ["nsenter", f"--net=/proc/{process.pid}/ns/net", process.host.which(argv[0]) or argv[0], *argv[1:]]


def has_table(process: Process) -> bool:
    return f"table inet {TABLE}" in process.host.output(inside(process, "nft", "list", "tables")).splitlines()


def without_rules(host: Host) -> list[str]:
    """The containers whose own network is not cut."""
    found = []
    for process in container_networks(host):
        try:
            found += [(process.container() or "")[:12]] * (not has_table(process))
        except Unreadable:
            if host.exists(f"/proc/{process.pid}/ns/net"):
                raise
    return found
