"""All the probes, run side by side."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from . import deferred
from .host import Host
from .parallel import side_by_side
from .probes import (
    access,
    auditd,
    confidential,
    detection,
    docker,
    firewall,
    firmware,
    gpu,
    images,
    kubernetes,
    listeners,
    logs,
    luks,
    platform,
    response,
    software,
    ssh,
    stacks,
    telemetry,
    tls,
)
from .upgrade import state as upgrade_state

PROBES: dict[str, Callable[[Host, dict[str, Any]], Any]] = {
    "system": platform.system,
    "device_nodes": gpu.device_nodes,
    "gpus": gpu.gpus,
    "drivers": gpu.drivers,
    "gpu_users": gpu.gpu_users,
    "platform": platform.platform,
    "auditd": auditd.auditd,
    "docker": docker.docker,
    "nvidia_toolkit": docker.nvidia_toolkit,
    "containers": docker.containers,
    "sshd": ssh.sshd,
    "ssh_keys": ssh.authorized_keys,
    "console": ssh.console_stack,
    "accounts": access.accounts,
    "sudo": access.sudo,
    "entry": access.entry,
    "upgrade": lambda host, _policy: upgrade_state.summary(host),
    **stacks.PROBES,
    **detection.PROBES,
    **firmware.PROBES,
    **confidential.PROBES,
    **images.PROBES,
    **kubernetes.PROBES,
    **software.PROBES,
    **listeners.PROBES,
    "firewall": firewall.firewall,
    **logs.PROBES,
    **telemetry.PROBES,
    **luks.PROBES,
    **response.PROBES,
    **tls.PROBES,
    "deferred": lambda host, _policy: deferred.read_all(host),
}
# A probe gets this long beyond one tool's limit, to report what it read from other sources.
GRACE_SECONDS = 5


def observe(host: Host, policy: dict[str, Any]) -> dict[str, Any]:
    readers = {name: functools.partial(probe, host, policy) for name, probe in PROBES.items()}
    return side_by_side(readers, host.timeout + GRACE_SECONDS)
