"""Which listeners the site expects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ....module_utils._areas.host_firewall.evidence import Listener
from ....module_utils._core.ports import includes
from ....module_utils._core.processes import NAME_LENGTH
from ..._judge.base import Policy

ALWAYS: tuple[dict[str, Any], ...] = (
    {"process": "sshd", "user": "root"},
    # ssh.socket
    {"process": "systemd", "user": "root", "ports": 22},
    # DHCP clients
    {"protocol": "udp", "ports": [68, 546]},
)


def admin_services(policy: Policy) -> Iterator[dict[str, Any]]:
    """What the collection's own roles listen on. The firewall opens these ports to the admin networks."""
    if policy.get("docker_hardening_remote_api"):
        yield {"service": "docker", "ports": policy["docker_hardening_remote_api_port"]}
    if policy.get("gpu_telemetry_enabled") and not policy.get("gpu_telemetry_remove"):
        yield {"ports": policy["gpu_telemetry_port"]}


def entries(policy: Policy) -> list[Mapping[str, Any]]:
    opened = [{"ports": each["ports"], "protocol": each["protocol"]} for each in policy["host_firewall_inbound"]]
    return [*ALWAYS, *admin_services(policy), *opened, *policy["host_firewall_allowed_listeners"]]


def _matches(entry: Mapping[str, Any], listener: Listener) -> bool:
    wanted = {
        "process": entry.get("process", "")[:NAME_LENGTH],
        "user": entry.get("user"),
        "service": entry.get("service"),
        "published_by": entry.get("container") and f"container {entry['container']}",
    }
    return (
        entry.get("protocol", "tcp") in ("any", listener["protocol"])
        and all(listener.get(field) == value for field, value in wanted.items() if value)
        and includes(entry.get("ports"), listener["port"])
    )


def is_jobs(listener: Listener) -> bool:
    """A port that the kernel picked for a process on a GPU, as NCCL's and MPI's are."""
    return listener["holds_gpu"] and listener["is_ephemeral"] and not listener["is_api"]


def unexpected(listeners: list[Listener], policy: Policy) -> list[Listener]:
    allowed = entries(policy)
    return [
        each
        for each in listeners
        # A UDP client's socket looks just like a server's.
        if not (each["protocol"] == "udp" and each["is_ephemeral"])
        and not (policy["host_firewall_allow_job_listeners"] and is_jobs(each))
        and not any(_matches(entry, each) for entry in allowed)
    ]
