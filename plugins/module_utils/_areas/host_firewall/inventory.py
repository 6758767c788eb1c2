"""What listens beyond loopback, and which process is behind it. Nothing here opens a network connection."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field
from typing import Any

from ..._core.docker.daemon import Daemon
from ..._core.docker.flags import is_tcp
from ..._core.host import Host, Unreadable
from ..._core.processes import GPU_DEVICE, KUBELETS, Process
from ..._core.sockets import LOOPBACK, Socket, listening_sockets
from ..._core.text import is_within
from . import services

# They hold a published port only to forward or to reserve it.
PORT_HOLDERS = ("dockerd", "docker-proxy")
# The chains in which the CNI's portmap and kube-proxy publish ports, for which no socket listens.
NODE_PORTS = "KUBE-NODEPORTS"
POD_CHAINS = {"CNI-HOSTPORT-DNAT": "a pod's hostPort", NODE_PORTS: "a NodePort"}
# k3s and MicroK8s have it built in.
KUBE_PROXIES = {"kube-proxy", *KUBELETS} - {"kubelet"}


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
        self.daemons = [self.daemon, *self.daemon.others()]
        # Why the list may lack a port or a process, and why it may lack ports of pods.
        self.gaps: list[str] = []
        self.unlisted: list[str] = []
        self.gpu_holders: set[int] = set()
        # The processes whose open files cannot be read.
        self.hidden: list[Process] = []
        # Both by a socket's inode.
        self.owners: dict[str, Process] = {}
        self.held_by_systemd: set[str] = set()
        self._listeners: dict[tuple[Any, ...], Listener] = {}
        self._find_owners()
        for daemon in self.daemons:
            try:
                self._add_docker_ports(daemon)
            except Unreadable as error:
                self.gaps.append(f"published ports could not be listed: {error}")
        try:
            self._add_pod_ports()
        except Unreadable as error:
            self.unlisted.append(f"the ports of pods could not be listed: {error}")
        self._add_sockets()
        self.listeners = sorted(self._listeners.values(), key=lambda each: (each.protocol, each.port))
        self._note_hidden_owners()

    def _find_owners(self) -> None:
        """Of several holders the oldest is the owner, but systemd only while it has handed the socket to nobody."""
        for process in sorted(self.daemon.processes, key=lambda each: (each.pid == 1, each.start_ticks)):
            try:
                targets = process.open_files()
            except Unreadable:
                self.hidden.append(process)
                continue
            for target in targets:
                if target.startswith("socket:["):
                    self.owners.setdefault(target[len("socket:[") : -1], process)
                    if process.pid == 1:
                        self.held_by_systemd.add(target[len("socket:[") : -1])
                elif GPU_DEVICE.fullmatch(target):
                    self.gpu_holders.add(process.pid)

    @functools.cached_property
    def ephemeral(self) -> range:
        first, last = map(int, (self.host.value("/proc/sys/net/ipv4/ip_local_port_range") or "32768 60999").split())
        return range(first, last + 1)

    def _note_hidden_owners(self) -> None:
        """A hidden process matters only if a listener with no owner could be a known service's, or a job's."""
        orphans = [each for each in self.listeners if not each.process and not each.published_by]
        may_be_a_jobs = any(each.protocol == "tcp" and each.port in self.ephemeral for each in orphans)
        for process in self.hidden if orphans else ():
            if Listener("tcp", 0, process, 0).service or (may_be_a_jobs and process.pid != 1):
                self.gaps.append(f"the open files of {process.name} could not be read")

    def _add(self, listener: Listener, address: str) -> None:
        if not is_within(address, LOOPBACK):
            key = (listener.protocol, listener.port, listener.process and listener.process.pid, listener.published_by)
            addresses = self._listeners.setdefault(key, listener).addresses
            addresses += [address] * (address not in addresses)

    def _add_docker_ports(self, daemon: Daemon) -> None:
        """From the API, since with the userland proxy off no socket need show them."""
        running = daemon.api.get("/containers/json") if daemon.process else []
        publishing = [each for each in running if any(port.get("PublicPort") for port in each.get("Ports") or ())]
        members = {each.container(): each for each in reversed(self.daemon.processes)} if publishing else {}
        for container in publishing:
            member = members.get(container["Id"])
            inside = listening_sockets(self.host, member.pid) if member else []
            owners = {(each.protocol, each.port): self.owners.get(each.inode) for each in inside}
            name = f"container {container['Names'][0].lstrip('/')}"
            for port in container["Ports"]:
                if port.get("PublicPort"):
                    owner = owners.get((port["Type"], port["PrivatePort"]))
                    listener = Listener(port["Type"], port["PublicPort"], owner, port["PrivatePort"], name)
                    self._add(listener, port.get("IP") or "0.0.0.0")

    def _add_pod_ports(self) -> None:
        running = {each.name for each in self.daemon.processes}
        is_node = not running.isdisjoint(KUBELETS)
        # nerdctl publishes ports through the same plugin as a pod's hostPort.
        if not is_node and not (self.host.exists("/var/lib/nerdctl") and self.host.which("iptables")):
            return
        if not self.host.which("iptables"):
            raise Unreadable("a kubelet runs, and iptables is not on PATH. Install it")
        for chain, kind in POD_CHAINS.items():
            done = self.host.run(["iptables", "--wait", "5", "--table", "nat", "--list-rules", chain])
            # Status 1 is a chain that does not exist.
            if done.status > 1:
                raise Unreadable(f"iptables exited {done.status}: {done.complaint}")
            # The chain outlasts the kube-proxy that wrote it, and Cilium can publish ports beside one.
            is_kept = not done.status and not running.isdisjoint(KUBE_PROXIES) and "cilium-agent" not in running
            if is_node and chain == NODE_PORTS and not is_kept:
                self.unlisted.append(
                    "NodePorts are not seen, since kube-proxy's iptables mode is not all that serves them"
                )
            for protocol, ports in re.findall(r"(?m)^-A .*?-p (\w+) .*--dports? ([0-9,]+)", done.stdout):
                for port in map(int, ports.split(",")):
                    self._add(Listener(protocol, port, None, port, kind), "0.0.0.0")

    def _add_sockets(self) -> None:
        published = {(each.protocol, each.port) for each in self._listeners.values()}
        for each in self.sockets:
            owner = self.owners.get(each.inode)
            if not (owner and owner.name in PORT_HOLDERS and (each.protocol, each.port) in published):
                self._add(Listener(each.protocol, each.port, owner, each.port), each.address)

    def _is_anothers(self, socket: Socket, listener: Listener) -> bool:
        owner = self.owners.get(socket.inode)
        is_own = owner and (owner.name in PORT_HOLDERS if listener.published_by else owner == listener.process)
        return (socket.protocol, socket.port) == (listener.protocol, listener.port) and not is_own

    def shares_its_port(self, listener: Listener) -> bool:
        """Whether a connection to its port might reach somebody else."""
        place = (listener.protocol, listener.port)
        return any(self._is_anothers(each, listener) for each in self.sockets) or any(
            each is not listener and (each.protocol, each.port) == place for each in self.listeners
        )

    def is_shared(self, port: int, process: Process) -> bool:
        owners = [self.owners.get(each.inode) for each in self.sockets if (each.protocol, each.port) == ("tcp", port)]
        return any(not each or (each != process and each.name not in PORT_HOLDERS) for each in owners)

    @functools.cached_property
    def _docker_api_ports(self) -> list[int]:
        hosts = [
            each for daemon in self.daemons for each in (daemon.loaded() or daemon.running_flags).get("hosts") or ()
        ]
        named = (re.search(r":([0-9]+)/?$", each) for each in hosts if is_tcp(each))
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
            each.protocol == "tcp" and each.port in expected and self.owners.get(each.inode) == listener.process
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
