"""What listens beyond loopback, and which process is behind it. Nothing here opens a network connection."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field
from typing import Any

from ..._core.busy import KUBELETS
from ..._core.docker.daemon import Daemon
from ..._core.docker.flags import is_tcp
from ..._core.host import Host, Unreadable
from ..._core.processes import GPU_DEVICE, Process
from ..._core.sockets import LOOPBACK, Socket, listening_sockets
from ..._core.text import is_within
from . import services

# They hold a published port only to forward or to reserve it.
PORT_HOLDERS = ("dockerd", "docker-proxy")
# The chains in which the CNI's portmap and kube-proxy publish ports, for which no socket listens.
POD_CHAINS = {"CNI-HOSTPORT-DNAT": "a pod's hostPort", "KUBE-NODEPORTS": "a NodePort"}


@dataclass
class Listener:
    protocol: str
    port: int
    process: Process | None
    # The port that the process itself has, which for a published one is the container's.
    own_port: int
    published_by: str | None = None
    addresses: list[str] = field(default_factory=list)

    @functools.cached_property
    def command(self) -> list[str]:
        line = self.process.host.read(f"/proc/{self.process.pid}/cmdline") if self.process else None
        return (line or "").rstrip("\0").split("\0")

    @functools.cached_property
    def service(self) -> str | None:
        return services.recognise(self.command)


class Inventory:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.sockets = listening_sockets(host)
        self.daemon = Daemon(host)
        # Why the list may lack a port or a process.
        self.gaps: list[str] = []
        self.gpu_holders: set[int] = set()
        self._owners: dict[str, Process] = {}
        self._listeners: dict[tuple[Any, ...], Listener] = {}
        self._find_owners()
        for add in (self._add_docker_ports, self._add_pod_ports):
            try:
                add()
            except Unreadable as error:
                self.gaps.append(f"published ports could not be listed: {error}")
        self._add_sockets()
        self.listeners = sorted(self._listeners.values(), key=lambda each: (each.protocol, each.port))

    def _find_owners(self) -> None:
        """Of several holders the oldest is the owner, but systemd only while it has handed the socket to nobody."""
        hidden = 0
        for process in sorted(self.daemon.processes, key=lambda each: (each.pid == 1, each.start_ticks)):
            try:
                targets = process.open_files()
            except Unreadable:
                hidden += 1
                continue
            for target in targets:
                if target.startswith("socket:["):
                    self._owners.setdefault(target[len("socket:[") : -1], process)
                elif GPU_DEVICE.fullmatch(target):
                    self.gpu_holders.add(process.pid)
        if hidden and any(each.inode not in self._owners for each in self.sockets):
            self.gaps.append(f"the open files of {hidden} processes could not be read")

    def _add(self, listener: Listener, address: str) -> None:
        if not is_within(address, LOOPBACK):
            key = (listener.protocol, listener.port, listener.process and listener.process.pid, listener.published_by)
            addresses = self._listeners.setdefault(key, listener).addresses
            addresses += [address] * (address not in addresses)

    def _add_docker_ports(self) -> None:
        """From the API, since with the userland proxy off no socket need show them."""
        running = self.daemon.api.get("/containers/json") if self.daemon.process else []
        publishing = [each for each in running if any(port.get("PublicPort") for port in each.get("Ports") or ())]
        members = {each.container(): each for each in reversed(self.daemon.processes)} if publishing else {}
        for container in publishing:
            member = members.get(container["Id"])
            inside = listening_sockets(self.host, member.pid) if member else []
            owners = {(each.protocol, each.port): self._owners.get(each.inode) for each in inside}
            name = f"container {container['Names'][0].lstrip('/')}"
            for port in container["Ports"]:
                if port.get("PublicPort"):
                    owner = owners.get((port["Type"], port["PrivatePort"]))
                    listener = Listener(port["Type"], port["PublicPort"], owner, port["PrivatePort"], name)
                    self._add(listener, port.get("IP") or "0.0.0.0")

    def _add_pod_ports(self) -> None:
        if not any(each.name in KUBELETS for each in self.daemon.processes):
            return
        if not self.host.which("iptables"):
            raise Unreadable("a kubelet runs, and iptables is not on PATH. Install it")
        for chain, kind in POD_CHAINS.items():
            done = self.host.run(["iptables", "--wait", "5", "--table", "nat", "--list-rules", chain])
            # Status 1 is a chain that does not exist.
            if done.status > 1:
                raise Unreadable(f"iptables exited {done.status}: {done.complaint}")
            for protocol, ports in re.findall(r"(?m)^-A .*?-p (\w+) .*--dports? ([0-9,]+)", done.stdout):
                for port in map(int, ports.split(",")):
                    self._add(Listener(protocol, port, None, port, kind), "0.0.0.0")

    def _add_sockets(self) -> None:
        published = {(each.protocol, each.port) for each in self._listeners.values()}
        for each in self.sockets:
            owner = self._owners.get(each.inode)
            if not (owner and owner.name in PORT_HOLDERS and (each.protocol, each.port) in published):
                self._add(Listener(each.protocol, each.port, owner, each.port), each.address)

    def _is_anothers(self, socket: Socket, listener: Listener) -> bool:
        owner = self._owners.get(socket.inode)
        is_own = owner and (owner.name in PORT_HOLDERS if listener.published_by else owner == listener.process)
        return (socket.protocol, socket.port) == (listener.protocol, listener.port) and not is_own

    def shares_its_port(self, listener: Listener) -> bool:
        """Whether a connection to its port might reach somebody else."""
        place = (listener.protocol, listener.port)
        return any(self._is_anothers(each, listener) for each in self.sockets) or any(
            each is not listener and (each.protocol, each.port) == place for each in self.listeners
        )

    @functools.cached_property
    def _docker_api_ports(self) -> list[int]:
        options = self.daemon.loaded() or self.daemon.running_flags
        named = (re.search(r":([0-9]+)/?$", each) for each in options.get("hosts") or () if is_tcp(each))
        return [2375, 2376, *(int(match[1]) for match in named if match)]

    def is_web_port(self, listener: Listener) -> bool:
        """Whether it is the port on which a known service's web server answers."""
        if not listener.service or listener.protocol != "tcp":
            return False
        if listener.service == "docker":
            return listener.own_port in self._docker_api_ports
        return listener.own_port in services.web_ports(listener.service, listener.command)

    def has_lost_its_web_port(self, listener: Listener) -> bool:
        """Whether it is a known web server's, which does not listen where its command line says, even on loopback."""
        if not listener.service or listener.protocol != "tcp" or not services.SERVICES[listener.service].web_ports:
            return False
        expected = services.web_ports(listener.service, listener.command)
        return not any(
            each.protocol == "tcp" and each.port in expected and self._owners.get(each.inode) == listener.process
            for each in self.sockets
        )

    def is_known_plain(self, listener: Listener) -> bool:
        service = services.SERVICES.get(listener.service or "")
        if not service or not service.is_plain or not listener.process:
            return False
        if not service.tls_variable:
            return True
        environment = (self.host.read(f"/proc/{listener.process.pid}/environ") or "").split("\0")
        # A process that has retitled itself has overwritten its environment.
        return any(each.startswith("PATH=") for each in environment) and not any(
            each.lower() in (f"{service.tls_variable.lower()}={yes}" for yes in ("1", "true")) for each in environment
        )
