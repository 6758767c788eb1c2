"""Evidence on what joins this host's GPUs to other hosts'. Nothing is sent on the fabric."""

from __future__ import annotations

import re

from ..._core.gpu import nvidia
from ..._core.host import Host, attempt
from ..._core.permissions import Permissions
from ..._core.processes import list_processes
from . import adapters, nvlink, opensm, ports
from .evidence import Channels, Daemons, Devices, Users


def _openers(host: Host, folder: str, pattern: str) -> dict[str, Users]:
    paths = [f"{folder}/{name}" for name in host.names(folder) or () if re.fullmatch(pattern, name)]
    permissions = Permissions(host)
    return {path: permissions.openers(path) for path in paths}


def management_devices(host: Host, _settings: None) -> Devices:
    return {"users": _openers(host, "/dev/infiniband", r"(umad|issm)\d+")}


def imex_channels(host: Host, _settings: None) -> Channels:
    """Slurm makes each job's channel in a mount namespace of the job's own, so those are not among these."""
    parameters = nvidia.parameters(host) if nvidia.loaded_version(host) else {}
    return {
        "has_one_for_all": bool(parameters.get("CreateImexChannel0")),
        "users": _openers(host, "/dev/nvidia-caps-imex-channels", r".+"),
    }


def fabric_daemons(host: Host, _settings: None) -> Daemons:
    processes = list_processes(host)
    return {
        "subnet_managers": attempt(opensm.managers, host, processes),
        "imex": attempt(nvlink.services, host, processes, nvlink.IMEX),
        "fabric_manager": attempt(nvlink.services, host, processes, nvlink.FABRIC_MANAGER),
    }


PROBES = {
    "infiniband": ports.infiniband,
    "management_devices": management_devices,
    "fabric_daemons": fabric_daemons,
    "imex_channels": imex_channels,
    "fabric_adapters": adapters.adapters,
}
