"""The two daemons that manage NVLink: what they are set to, and where they listen."""

from __future__ import annotations

from typing import NamedTuple

from ..._core.host import Host, Unreadable
from ..._core.processes import Process
from ..._core.sockets import LOOPBACK, tcp_sockets
from ..._core.text import is_within, pairs
from . import daemons
from .evidence import Service


class Kind(NamedTuple):
    program: str
    file: str
    # Others may hold a key.
    settings: tuple[str, ...]


IMEX = Kind(
    "nvidia-imex",
    "/etc/nvidia-imex/config.cfg",
    (
        *("IMEX_ENABLE_AUTH_ENCRYPTION", "IMEX_AUTH_ENCRYPTION_MODE", "SERVER_PORT", "IMEX_NODE_CONFIG_FILE"),
        *("IMEX_CMD_ENABLED", "IMEX_CMD_BIND_INTERFACE_IP", "IMEX_CMD_PORT"),
    ),
)
FABRIC_MANAGER = Kind(
    "nv-fabricmanager",
    "/usr/share/nvidia/nvswitch/fabricmanager.cfg",
    ("FM_CMD_BIND_INTERFACE", "FM_CMD_UNIX_SOCKET_PATH", "BIND_INTERFACE_IP", "UNIX_SOCKET_PATH"),
)
IMEX_NODES = "/etc/nvidia-imex/nodes_config.cfg"


def _settings(text: str, kind: Kind) -> dict[str, str]:
    lines = "\n".join(line.partition("#")[0] for line in text.removeprefix("\ufeff").splitlines())
    return {name: value for name, value in pairs(lines, "=").items() if name in kind.settings}


def _running(host: Host, process: Process, kind: Kind) -> Service:
    file = daemons.option(process.arguments(), "c", "config") or kind.file
    path, held = daemons.as_seen_by(process, file), process.open_files()
    if (text := host.read(path)) is None:
        raise Unreadable(f"{kind.program} is running, and its {file} is gone")
    sockets = tcp_sockets(host, None if process.is_the_hosts_own() else process.pid)
    own = [each for each in sockets if each.is_listening and f"socket:[{each.inode}]" in held]
    return {
        "file": file,
        "is_running": True,
        "is_newer_than_process": daemons.is_newer(process, path),
        "settings": _settings(text, kind),
        "open_ports": sorted({each.port for each in own if not is_within(each.address, LOOPBACK)}),
    }


def services(host: Host, processes: list[Process], kind: Kind) -> list[Service]:
    """Each one that runs, or else the one that is set up: a job's prolog may start it."""
    if running := daemons.named(processes, kind.program):
        return [_running(host, each, kind) for each in running]
    if (text := host.read(kind.file)) is None:
        return []
    settings = _settings(text, kind)
    # The driver's packages bring IMEX to hosts that have no use for it. It does not start without a list of nodes.
    if kind is IMEX and not host.exists(settings.get("IMEX_NODE_CONFIG_FILE") or IMEX_NODES):
        return []
    return [
        {"file": kind.file, "is_running": False, "is_newer_than_process": False, "settings": settings, "open_ports": []}
    ]
