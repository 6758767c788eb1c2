"""All that `init` learns of a host. It changes nothing."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

from ..._core import schedulers, system
from ..._core.host import Host, Unreadable
from ..._core.observe import GRACE_SECONDS
from ..._core.parallel import once, side_by_side
from ..._core.processes import KUBELETS, list_processes
from ..._core.sockets import LOOPBACK, listening_sockets
from ..._core.text import is_within, matches
from . import people

SCHEDULERS = {"slurmd": "Slurm", "slurmctld": "Slurm", **dict.fromkeys(KUBELETS, "Kubernetes")}


def _schedulers(host: Host) -> list[str]:
    found = (SCHEDULERS.get(each.name) or schedulers.other_scheduler(each) for each in list_processes(host))
    return sorted(set(filter(None, found)))


def _addresses(host: Host, container_interfaces: list[str]) -> list[str]:
    try:
        links = json.loads(host.output(["ip", "-json", "address"]))
    except ValueError:
        raise Unreadable("`ip -json address` did not print JSON") from None
    return [
        f"{each['local']}/{each['prefixlen']}"
        for link in links
        if not matches(link["ifname"], container_interfaces)
        for each in link.get("addr_info", ())
        if each.get("scope") == "global" and not each.get("temporary")
    ]


def _ports(host: Host) -> list[int]:
    listening = (each for each in listening_sockets(host) if each.protocol == "tcp")
    return sorted({each.port for each in listening if not is_within(each.address, LOOPBACK)})


def _unsupported(host: Host, accepted: list[str]) -> str:
    release = system.release(host)
    return system.platform(release) if system.why_unsupported(release, accepted) else ""


def look(host: Host, request: Mapping[str, Any], pins: Callable[[Host, Any], object]) -> dict[str, Any]:
    ssh = once(lambda: people.ssh_settings(host))
    accounts = once(lambda: people.accounts(host, request["login"], ssh()))
    readers: dict[str, Callable[[], object]] = {
        "accounts": accounts,
        "keys": lambda: people.shell_keys(host, request["login"], ssh()),
        "ssh_ports": lambda: [int(port) for port in ssh().get("port", "").split()],
        "admins": lambda: people.admins(host, [name for name, each in accounts().items() if each["is_person"]]),
        "schedulers": lambda: _schedulers(host),
        "addresses": lambda: _addresses(host, request["container_interfaces"]),
        "ports": lambda: _ports(host),
        "unsupported": lambda: _unsupported(host, request["accepted_platforms"]),
        "pins": lambda: pins(host, request["stacks"]),
    }
    return side_by_side(readers, 2 * host.timeout + GRACE_SECONDS)
