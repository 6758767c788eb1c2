"""Evidence on what a host offers to the network."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..._core.host import UNREADABLE, Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.parallel import side_by_side
from ..._core.ports import includes
from ..._core.processes import NAME_LENGTH, user_name
from ..._core.tls import paths
from . import evidence, handshake
from .inventory import Inventory, Listener
from .runtime_apis import Survey

MOST_LISTENERS = 5000
MOST_EXAMINED = 64
MOVED = "its web port is not known. Give that port examine_tls in host_firewall_allowed_listeners"
RDMA = "/sys/class/infiniband"


def _is_named(name: str | None, port: int, named: list[dict[str, Any]]) -> bool:
    """Whether the site has said that this process, on this port, can take a stray connection."""
    return any(name == each["process"][:NAME_LENGTH] and includes(each["ports"], port) for each in named)


def _examine(found: Inventory, listener: Listener) -> evidence.Tls:
    if listener.process and listener.process.pid == 1:
        raise Unreadable("a connection would make systemd start its service")
    if found.shares_its_port(listener):
        raise Unreadable("another process has the same port, and might get the connection")
    address = handshake.own_address(listener.addresses)
    told = handshake.examine(address, listener.port)
    if listener.service == "docker" and told["encrypted"]:
        host, ping = found.host, functools.partial(handshake.serves, address, listener.port, "/_ping")
        own = (host.path(paths.CERTIFICATE), host.path(paths.KEY))
        told["serves_anyone"] = attempt(ping)
        told["serves_hosts"] = attempt(ping, own) if host.exists(paths.CERTIFICATE) else None
    return told


def _encryption(found: Inventory, settings: dict[str, Any]) -> dict[str, Any]:
    """By each listener's place in the list. NCCL, MPI and rendezvous ports can die of a stray connection, so one that
    is not positively known to be safe is left alone."""
    told: dict[str, Any] = {}
    readers: dict[str, Callable[[], Any]] = {}
    for index, listener in enumerate(found.listeners):
        name = listener.process.name if listener.process and listener.protocol == "tcp" else None
        if found.is_web_port(listener) or _is_named(name, listener.port, settings["named"]):
            if not settings["may_connect"]:
                told[str(index)] = {UNREADABLE: "host_firewall_examine_tls is off"}
            elif len(readers) == MOST_EXAMINED:
                told[str(index)] = {UNREADABLE: f"only {MOST_EXAMINED} listeners of a host are examined"}
            else:
                readers[str(index)] = functools.partial(_examine, found, listener)
        elif found.is_known_plain(listener):
            told[str(index)] = {"encrypted": False}
    return {**told, **side_by_side(readers, found.host.timeout)}


def _describe(found: Inventory, listener: Listener) -> evidence.Listener:
    process = listener.process
    return {
        "protocol": listener.protocol,
        "port": listener.port,
        "addresses": listener.addresses,
        "pid": process.pid if process else None,
        "process": process.name if process else None,
        "user": user_name(process.uid()) if process else None,
        "published_by": listener.published_by,
        "service": listener.service,
        "is_api": found.is_web_port(listener),
        "holds_gpu": bool(process and process.pid in found.gpu_holders),
        "is_ephemeral": listener.port in found.ephemeral and not listener.published_by,
        "tls": None,
    }


def _open(found: Inventory, settings: dict[str, Any]) -> list[evidence.Listener]:
    if len(found.listeners) > MOST_LISTENERS:
        raise Unreadable(f"there are more than {MOST_LISTENERS} listeners")
    described = [_describe(found, each) for each in found.listeners]
    encryption = _encryption(found, settings)
    examined = {described[int(index)]["pid"] for index in encryption}
    for index, each in enumerate(described):
        is_jobs = each["holds_gpu"] and each["is_ephemeral"]
        if each["pid"] not in examined and not is_jobs and found.has_lost_its_web_port(found.listeners[index]):
            encryption[str(index)] = {UNREADABLE: MOVED}
        each["tls"] = encryption.get(str(index))
    return described


def listeners(host: Host, settings: dict[str, Any]) -> evidence.Listeners:
    """What is open on an address other than loopback. A firewall may still stand before it."""
    found = Inventory(host)
    ports = sorted({each.port for each in found.listeners if each.protocol == "tcp"})

    def runtime_apis() -> list[evidence.RuntimeApi]:
        return [
            *Survey(found, settings["may_connect"], functools.partial(_is_named, named=settings["named"])).apis.values()
        ]

    # A proxy's settings may be on storage that hangs.
    parts = side_by_side({"open": lambda: _open(found, settings), "runtime_apis": runtime_apis}, host.timeout + 1)
    return {
        "tcp_ports": ports,
        "open": parts["open"],
        "runtime_apis": parts["runtime_apis"],
        "gaps": found.gaps,
        "unlisted": found.unlisted,
    }


def rdma(host: Host, _arguments: dict[str, Any]) -> evidence.Rdma:
    devices = host.names(RDMA) or [] if "infiniband" in host.required_names("/sys/class") else []
    ports = {
        f"{device}/{port}": f"{RDMA}/{device}/ports/{port}"
        for device in devices
        for port in host.names(f"{RDMA}/{device}/ports") or ()
    }
    return {"active": [name for name, folder in ports.items() if "ACTIVE" in (host.value(f"{folder}/state") or "")]}


PROBES: Probes = {"listeners": listeners, "rdma": rdma}
