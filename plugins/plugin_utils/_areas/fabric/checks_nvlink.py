"""Checks for the daemons that manage NVLink, within a host and between hosts."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._areas.fabric.evidence import Channels, Evidence, Service
from ....module_utils._core.host import Unreadable
from ....module_utils._core.permissions import ANYONE
from ....module_utils._core.sockets import LOOPBACK
from ....module_utils._core.text import is_within, some
from ..._judge.base import (
    REMOTE_API,
    SIDE_CHANNEL,
    Policy,
    Verdict,
    check,
    closed_to_users,
    failed,
    none_of,
    passed,
    unknown,
    worst,
)

PEER_PORT, COMMAND_PORT = "50000", "50005"


def _is_loopback(address: str) -> bool:
    try:
        return is_within(address, LOOPBACK)
    except ValueError:
        return address == "localhost"


def _channels(found: Channels) -> Iterator[Verdict]:
    if found["has_one_for_all"]:
        yield failed("NVreg_CreateImexChannel0 gives every user the same channel")
    if found["users"]:
        shared = {path: users for path, users in found["users"].items() if len(users) > 1 or ANYONE in users}
        yield closed_to_users(shared, "no two users share a channel")


def _imex(service: Service) -> Iterator[Verdict]:
    settings, file = service["settings"], service["file"]
    if settings.get("IMEX_ENABLE_AUTH_ENCRYPTION") == "1":
        yield passed(f"{file} has peers authenticate by {settings.get('IMEX_AUTH_ENCRYPTION_MODE') or 'SSL_TLS'}")
    else:
        yield failed(f"{file} lets peers in with no authentication")
    ports = [str(port) for port in service["open_ports"] if str(port) != (settings.get("SERVER_PORT") or PEER_PORT)]
    is_served = settings.get("IMEX_CMD_ENABLED") != "0" and settings.get("IMEX_CMD_PORT", COMMAND_PORT)
    if is_served and not _is_loopback(settings.get("IMEX_CMD_BIND_INTERFACE_IP", "")):
        ports.append(settings.get("IMEX_CMD_PORT", COMMAND_PORT))
    if ports:
        yield failed(f"its command port {some(sorted(set(ports)))} is open to the network")
    if service["is_newer_than_process"]:
        yield unknown(f"{file} has changed since IMEX started")


@check(
    "nvidia.imex",
    "GPU memory is shared between hosts only within a job",
    "high",
    SIDE_CHANNEL,
    expected="No two users share an IMEX channel, IMEX authenticates its peers, and its command port is on loopback.",
    why="Whoever has the same channel, or poses as a peer, can map GPU memory across the NVLink domain.",
    remedy=(
        "Remove NVreg_CreateImexChannel0, and give each job a channel, as Slurm's `SwitchType=switch/nvidia_imex` does. In "
        "IMEX's config.cfg, set `IMEX_ENABLE_AUTH_ENCRYPTION=1` with its credentials, and `IMEX_CMD_BIND_INTERFACE_IP=127.0.0.1`."
    ),
    controls=("NIST SC-4", "NIST AC-3", "NIST SC-8", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def imex(probes: Evidence, _policy: Policy) -> Verdict:
    try:
        verdicts = [*_channels(probes["imex_channels"])]
    except Unreadable as error:
        verdicts = [unknown(str(error))]
    try:
        verdicts += [each for service in probes["fabric_daemons"]["imex"] for each in _imex(service)]
    except Unreadable as error:
        verdicts.append(unknown(str(error)))
    return worst(verdicts, "IMEX is not set up, and the host has no channel")


def _fabric_manager(service: Service) -> Verdict:
    settings = service["settings"]
    faults = [f"it listens on port {port} beyond loopback" for port in service["open_ports"]]
    # Its API, and its link to its own parts. A socket's path takes the place of the address.
    for name, path in (("FM_CMD_BIND_INTERFACE", "FM_CMD_UNIX_SOCKET_PATH"), ("BIND_INTERFACE_IP", "UNIX_SOCKET_PATH")):
        if settings.get(name) and not settings.get(path) and not _is_loopback(settings[name]):
            faults.append(f"{service['file']} has {name}={settings[name]}")
    return none_of(faults, f"it {'listens' if service['is_running'] else 'is set to listen'} only on this host")


@check(
    "nvidia.fabric_manager",
    "Fabric Manager is not on the network",
    "high",
    REMOTE_API,
    expected="Fabric Manager listens only on loopback or on a Unix socket.",
    why="Its API sets up the NVSwitches' partitions, and asks for no password.",
    remedy="Set `FM_CMD_BIND_INTERFACE=127.0.0.1` and `BIND_INTERFACE_IP=127.0.0.1` in fabricmanager.cfg, and restart it on an idle host.",
    controls=("NIST CM-7", "NIST SC-7", "GDPR 32(1)(b)"),
)
def fabric_manager(probes: Evidence, _policy: Policy) -> Verdict:
    return worst(map(_fabric_manager, probes["fabric_daemons"]["fabric_manager"]), "Fabric Manager is not installed")
