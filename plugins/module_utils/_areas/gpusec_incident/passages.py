"""What stays reachable from a contained host: what the policy names, and what the host's own settings do."""

from __future__ import annotations

import contextlib
import ipaddress
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ..._core import schedulers
from ..._core.enforcement import Refused
from ..._core.host import Host, Unreadable
from ..._core.processes import KUBELETS, Process, is_system_account, list_processes
from ..._core.sockets import tcp_sockets
from ..._core.text import pairs, some
from . import endpoints
from .namespaces import container_networks, inside

RESOLVERS = ("/etc/resolv.conf", "/run/systemd/resolve/resolv.conf", "/run/NetworkManager/no-stub-resolv.conf")
# By the daemon's name: how to ask for its servers, and where the answer has them.
TIME_DAEMONS = {
    "chronyd": (["chronyc", "-n", "-c", "sources"], r"(?m)^[\^=],.,([^,]+),"),
    "ntpd": (["ntpq", "-n", "-w", "-p"], r"(?m)^.?([0-9a-f]+[.:][0-9a-f.:]+)\s"),
    "systemd-timesyn": (["timedatectl", "show-timesync", "--property=ServerAddress", "--value"], r"(\S+)"),
}
DIRECTORY_DAEMONS = ("sssd_be", "nslcd", "winbindd")
DIRECTORY_FILES = ("/etc/sssd/sssd.conf", "/etc/nslcd.conf", "/etc/krb5.conf")
DIRECTORY_FOLDERS = ("/etc/sssd/conf.d", "/etc/krb5.conf.d")
DIRECTORY_SETTING = r"(?mi)^[ \t]*(?:(?:ldap|ipa|ad|krb5)_(?:backup_)?(?:uri|server)[ \t]*=|kdc[ \t]*=|uri[ \t])(.*)"
# The name of an Active Directory domain has the addresses of its controllers.
DOMAIN_SETTING = r"(?mi)^[ \t]*ad_domain[ \t]*=[ \t]*(\S+)"
# Where SSSD notes the KDCs that it has found, in kdcinfo.REALM.
FOUND_BY_SSSD = "/var/lib/sss/pubconf"
DIRECTORY_PORTS = ("88", "389", "464", "636", "3268", "3269")
KUBELET_PORT = "10250"
NAME_THE_SCHEDULER = (
    "Name its servers in gpusec_incident_scheduler: a scheduler ends the jobs of a node that is silent."
)


class Passage(NamedTuple):
    purpose: str
    networks: Sequence[str]
    # Of the end that is connected to. With none, all are open.
    ports: Sequence[str] = ()
    is_outbound: bool = True
    is_inbound: bool = False
    has_udp: bool = True
    # Who on the host may connect. With none, anyone may.
    uids: Sequence[int] = ()

    def __str__(self) -> str:
        ports = f"port {', '.join(self.ports)}" if self.ports else "every port"
        way = " and ".join(["from"] * self.is_inbound + ["to"] * self.is_outbound)
        return f"{self.purpose}: {way} {some(list(self.networks), 12)}, {ports}"


def _is_loopback(network: str) -> bool:
    return ipaddress.ip_network(network).is_loopback


def addresses(host: Host, process: Process | None = None) -> list[str]:
    """The host's own, or those in a process's network."""
    argv = ["ip", "-json", "address"]
    links = json.loads(host.output(inside(process, *argv) if process else argv))
    found = (endpoints.network(each.get("local", "")) for link in links for each in link.get("addr_info", ()))
    return sorted({each for each in found if each and not _is_loopback(each)})


class Survey:
    def __init__(self, host: Host, request: Mapping[str, Any]) -> None:
        self.host = host
        self.request = request
        system = [each for each in list_processes(host) if is_system_account(each.uid())]
        # Anybody can be root in a container, and give a process there any name.
        self.own_daemons = [each for each in system if not each.container()]
        self.daemons = {each.name: each for each in self.own_daemons}
        # For Kubernetes alone, whose parts do run in containers.
        self.anywhere = {**{each.name: each for each in system}, **self.daemons}
        self.problems: list[str] = []
        self.passages: list[Passage] = []
        self.warnings: list[str] = []

    def _add(self, purpose: str, places: Iterable[str], *, quietly: bool = False, **shape: Any) -> bool:
        """Whether any of the places is another machine."""
        names = sorted(set(places))
        with ThreadPoolExecutor(32) as pool:
            resolved = dict(zip(names, pool.map(endpoints.resolve, names)))
        if (unknown := [name for name, found in resolved.items() if not found]) and not quietly:
            self.warnings.append(f"{purpose}: {some(unknown)} has no address, and is cut off")
        networks = sorted({each for found in resolved.values() for each in found if not _is_loopback(each)})
        if networks:
            self.passages.append(Passage(purpose, networks, **shape))
        return bool(networks)

    def _named(self) -> None:
        for purpose, texts in self.request["named"].items():
            for place, port in map(endpoints.parse, texts):
                if not endpoints.resolve(place):
                    raise Refused(f"gpusec_incident_{purpose} has {place}, which has no address on this host.")
                label = "allowed" if purpose == "allow" else purpose
                self._add(label, [place], ports=[str(port)] if port else [], is_inbound=True)
        for purpose, place, port in self.request["services"]:
            self._add(purpose, [place], ports=[str(port)], has_udp=False)

    def _names_and_time(self) -> None:
        settings = "\n".join(self.host.read(path) or "" for path in RESOLVERS)
        self._add("DNS", re.findall(r"(?m)^[ \t]*nameserver[ \t]+([^\s#;]+)", settings), ports=["53", "853"])
        for daemon, (argv, pattern) in TIME_DAEMONS.items():
            try:
                servers = re.findall(pattern, self.host.output(argv)) if daemon in self.daemons else []
                self._add("time", servers, ports=["123", "4460"])
            except Unreadable as error:
                self.warnings.append(f"time: its servers are not known, and are cut off: {error}")

    def _peers_of(self, process: Process) -> list[str]:
        held = process.open_files()
        return [
            each.peer for each in tcp_sockets(self.host) if not each.is_listening and f"socket:[{each.inode}]" in held
        ]

    def _directory(self) -> None:
        more = [f"{folder}/{name}" for folder in DIRECTORY_FOLDERS for name in self.host.names(folder) or ()]
        settings = "\n".join(self.host.read(path) or "" for path in (*DIRECTORY_FILES, *more))
        places, ports = [], set(DIRECTORY_PORTS)
        words = re.findall(DIRECTORY_SETTING, settings) + re.findall(DOMAIN_SETTING, settings)
        noted = [name for name in self.host.names(FOUND_BY_SSSD) or () if name.startswith("kdcinfo.")]
        words += [self.host.read(f"{FOUND_BY_SSSD}/{name}") or "" for name in noted]
        for word in " ".join(words).replace(",", " ").split():
            with contextlib.suppress(ValueError):
                parts = urlsplit(word if "://" in word else f"//{word}")
                if parts.hostname and word != "_srv_" and parts.scheme != "ldapi":
                    ports.update([str(parts.port)] if parts.port else [])
                    places.append(parts.hostname)
        # A server that was found through DNS is in no file.
        daemons = [
            each
            for each in self.own_daemons
            if each.name in DIRECTORY_DAEMONS and "implicit_files" not in each.arguments()
        ]
        places += [peer for each in daemons for peer in self._peers_of(each)]
        is_found = self._add("directory", places, ports=sorted(ports, key=int)) or any(map(endpoints.resolve, places))
        if daemons and not is_found:
            (self.warnings if self.request["named"]["allow"] else self.problems).append(
                f"{daemons[0].name} runs, but no server of the directory was found. "
                "Its accounts may not log in unless gpusec_incident_allow names the servers"
            )

    def _ask_slurm(self, program: str, *arguments: str) -> str:
        return self.host.output(
            schedulers.slurm_command(self.host, self.daemons.get("slurmd"), program, *arguments), program
        )

    def _slurm(self) -> None:
        """slurmctld reaches nodes through other nodes, so slurmd's port stays open among them all."""
        config = pairs(self._ask_slurm("scontrol", "show", "config"), "=")
        controllers = [
            re.sub(r".*\((.*)\)", r"\1", value)
            for name, value in config.items()
            if name.startswith(("SlurmctldHost", "SlurmctldAddr")) and value != "(null)"
        ]
        ports = [config.get(name, "") for name in ("SlurmctldPort", "SlurmdPort")]
        if not controllers or not all(re.fullmatch(r"[0-9]+(-[0-9]+)?", port) for port in ports):
            raise Unreadable("scontrol does not show the controller and its ports")
        if not any(map(endpoints.resolve, controllers)):
            raise Unreadable(f"{some(controllers)} has no address")
        nodes = self._ask_slurm("sinfo", "--all", "--Node", "--noheader", "--format=%o").split()
        # Not every user, or the suspect could submit a job to another node.
        uids = sorted({0, *map(int, re.findall(r"\((\d+)\)", config.get("SlurmUser", "")))})
        shape = {"ports": ports, "is_inbound": True, "has_udp": False, "uids": uids}
        self._add("Slurm", [*controllers, *nodes], quietly=True, **shape)

    def _kubernetes(self) -> None:
        if "kube-apiserver" in self.anywhere or "k3s-server" in self.anywhere:
            raise Unreadable("this host serves Kubernetes's API to other nodes")
        kubelet = next(
            (known[name] for known in (self.daemons, self.anywhere) for name in KUBELETS if name in known), None
        )
        config = schedulers.kubeconfig(self.host, kubelet)
        found = re.search(r"""\bserver"?:\s*["']?(https://[^\s"',]+)""", (config and self.host.read(config)) or "")
        if not found:
            raise Unreadable("the kubelet's kubeconfig names no API server")
        server = urlsplit(found[1])
        place, port = [server.hostname or ""], str(server.port or 443)
        if not self._add("Kubernetes", place, ports=[port], has_udp=False):
            raise Unreadable(f"the kubelet reaches its API server through {server.hostname}")
        self._add("Kubernetes", place, ports=[KUBELET_PORT], is_inbound=True, is_outbound=False, has_udp=False)

    def _pods(self) -> None:
        """The kubelet kills a pod that it cannot probe."""
        found = []
        for process in container_networks(self.host):
            with contextlib.suppress(Unreadable):
                found += addresses(self.host, process)
        self._add("the kubelet's probes", found, has_udp=False, uids=[0])

    def _schedulers(self, is_slurm_node: bool, is_kubernetes_node: bool) -> None:
        is_named = bool(self.request["named"]["scheduler"])
        if self.request["commands"]["drain"] and not is_named:
            raise Refused(f"The site's scheduler would be cut off. {NAME_THE_SCHEDULER}")
        for is_member, find in (
            (is_slurm_node or "slurmctld" in self.daemons, self._slurm),
            (is_kubernetes_node, self._kubernetes),
        ):
            try:
                if is_member:
                    find()
            except (Unreadable, ValueError) as error:
                if not is_named:
                    raise Refused(f"The scheduler would be cut off: {error}. {NAME_THE_SCHEDULER}") from error
        if is_kubernetes_node:
            self._pods()

    def find(self, is_slurm_node: bool, is_kubernetes_node: bool) -> list[Passage]:
        ports = [str(self.request["ssh_port"])]
        self._add("admins", self.request["admins"], ports=ports, is_inbound=True, is_outbound=False, has_udp=False)
        self._named()
        self._schedulers(is_slurm_node, is_kubernetes_node)
        self._names_and_time()
        self._directory()
        return self.passages
