"""Every socket that leads to a runtime's API: the daemons' own, those that systemd holds for them, and proxies."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator

from ..._core.docker.api import DEFAULT_SOCKET
from ..._core.docker.flags import is_tcp, parse_flags, verifies_clients
from ..._core.host import Unreadable
from ..._core.permissions import ANYONE, WRITE, Permissions
from ..._core.sockets import LOOPBACK
from ..._core.text import is_within
from . import handshake
from .evidence import RuntimeApi
from .holders import Door, Holder, find_holders
from .inventory import Inventory
from .services import PROXIES, RUNTIMES

DOCKER_PORTS = (2375, 2376)
# Their daemons have harmless sockets too, or start through a wrapper, so these are known by path.
BY_PATH = {
    "lxd": r".*/(lxd/unix|lxd-installer)\.socket",
    "incus": r".*/incus/unix\.socket",
    "libvirt": r".*/libvirt/(libvirt|virtqemud)-sock",
}
# Docker's metrics, and containerd's second socket, which checks its peer's account itself.
HARMLESS = ("/metrics.sock", ".ttrpc")
# In a daemon's arguments and settings: a port of its API, and that it asks clients for a certificate.
TCP_SETTINGS = {
    "podman": (r"tcp:\S*:(\d+)", r"--tls-client-ca"),
    "buildkit": (r"tcp:\S*:(\d+)", r"""--tlscacert|\[grpc\.tls\][^\[]*\bca\s*=\s*["']/"""),
    "containerd": (r"(?s)\A(?=.*disable_tcp_service\s*=\s*false).*tcp_address\s*=\s*\S*:(\d+)", r"tcp_tls_ca\s*=\s*./"),
}
# They name a runtime's socket in order to use it, and their ports serve something else.
CLIENTS = re.compile(
    r"kubelet|kubelite|k3s.*|rke2|cadvisor|dcgm-exporter|prometheus|telegraf|promtail|alloy|otelcol.*|fluent-bit|falco"
    r"|cilium-agent|traefik|srun|mpirun|mpiexec.*|orted|prte.*"
)
OVER_TCP = {ANYONE: "with no credential"}


class Survey:
    """`may_ask` says whether the site lets a program's port take a stray connection."""

    def __init__(self, found: Inventory, may_connect: bool, may_ask: Callable[[str, int], bool]) -> None:
        self.found, self.host, self.permissions = found, found.host, Permissions(found.host)
        self.may_connect, self.may_ask = may_connect, may_ask
        self.apis: dict[Door, RuntimeApi] = {}
        others = [each for each in find_holders(found) if not self._add_own(each)]
        # It may have been bound in another network namespace, whose table is not ours.
        with contextlib.suppress(Unreadable):
            path = found.daemon.api.socket_path
            if self.host.real_path(path) not in (each["address"] for each in self.apis.values()):
                self._add(Door(path), "docker", None, False)
        # A proxy can stand before another.
        while proxies := [each for each in others if self._add_proxy(each)]:
            others = [each for each in others if each not in proxies]
        for holder in others:
            self._add_dockers_ports(holder)

    def _users(self, door: Door, runtime: str) -> dict[str, str]:
        if door.port or door.address.startswith("@"):
            return OVER_TCP
        users = self.permissions.users(door.address, WRITE)
        if runtime == "libvirt" and ANYONE in users:
            # Its socket is open to all where polkit decides, whose rule from the package admits this group.
            settings = "".join(self.host.read(f"/etc/libvirt/{name}.conf") or "" for name in ("libvirtd", "virtqemud"))
            if not re.search(r'(?m)^\s*auth_unix_rw\s*=\s*"none"', settings):
                return self.permissions.group("libvirt")
        return users

    def _add(
        self, door: Door, runtime: str, via: str | None, is_idle: bool, verifies: bool = False, doubt: str | None = None
    ) -> None:
        is_file = door.address.startswith("/")
        if is_file and not self.host.exists(door.address):
            doubt = "the socket has been moved or deleted"
        address = self.host.real_path(door.address) if is_file else door.address
        place = f"[{address}]" if door.port and ":" in address else address
        notes = [via, "in a container" * door.is_inside]
        self.apis[door] = {
            "runtime": runtime,
            "place": place + f":{door.port}" * bool(door.port) + f" ({', '.join(filter(None, notes))})" * any(notes),
            "address": address,
            "port": door.port or None,
            "is_local": not door.port or door.is_inside or is_within(door.address, LOOPBACK),
            "via": via,
            "is_idle": is_idle,
            "users": {} if verifies else self._users(door, runtime),
            "doubt": doubt,
        }

    def _tcp_settings(self, holder: Holder, runtime: str) -> tuple[list[str], bool]:
        """The addresses that it was told to serve, and whether it verifies clients."""
        if runtime != "docker":
            ports, verifies = TCP_SETTINGS.get(runtime, ("", ""))
            text = holder.settings_text(runtime) if ports else ""
            return [f":{port}" for port in re.findall(ports, text)], bool(ports and re.search(verifies, text))
        options = parse_flags(holder.words[1:])
        for daemon in self.found.daemons:
            if daemon.process and daemon.process == holder.process:
                options = daemon.loaded() or options
        if not holder.process:
            options = self.found.daemon.configured_with(options)
        hosts = [each for each in options.get("hosts") or () if is_tcp(each)]
        # dockerd has a port of its own for an address that gives none.
        bare = [f":{port}" for port in DOCKER_PORTS if not all(re.search(r":\d+/?$", each) for each in hosts)]
        return [*(each.rstrip("/") for each in hosts), *bare], verifies_clients(options)

    def _add_own(self, holder: Holder) -> bool:
        """Whether it is a runtime's daemon."""
        runtime, is_idle = RUNTIMES.get(holder.name), not holder.process
        ports = [each for each in holder.doors if each.port]
        named, verifies = self._tcp_settings(holder, runtime) if runtime and ports else ([], False)
        for door in holder.doors:
            is_handed = is_idle or door.inode in self.found.held_by_systemd
            if door.port:
                if runtime and (is_handed or any(each.endswith(f":{door.port}") for each in named)):
                    self._add(door, runtime, holder.unit or ("a socket unit" if is_handed else None), is_idle, verifies)
                elif runtime == "docker" and not holder.is_in_container():
                    self._add_dockers_ports(holder, door)
                continue
            own = next((name for name, path in BY_PATH.items() if re.fullmatch(path, door.address)), runtime)
            # A user's own daemon gives that user's rights, and no more.
            if own and not door.address.endswith(HARMLESS) and holder.ids[0] == 0 and holder.shares(door.address):
                self._add(door, own, holder.unit, is_idle)
        return bool(runtime)

    def _target(self, holder: Holder) -> RuntimeApi | None:
        """The API that its arguments or settings name, if its account can use that."""
        is_proxy = holder.is_proxy()
        if not is_proxy and (CLIENTS.fullmatch(holder.name) or not any(each.port for each in holder.doors)):
            return None
        usable = [
            each
            for each in self.apis.values()
            if (self.permissions.lets(each["address"], WRITE, *holder.ids) if not each["port"] else is_proxy)
        ]
        if not usable or (not is_proxy and holder.process and holder.process.pid in self.found.gpu_holders):
            return None
        # A user's own systemd is not asked where its sockets lead.
        if holder.name == "systemd" and holder.process:
            return usable[0]
        text = holder.settings_text(holder.name if holder.name in PROXIES else None)
        text += f" {DEFAULT_SOCKET}" * ("dial-stdio" in text)
        names = {re.sub(".*//", "/", each) for each in re.findall(r"[\w./+-]+", text)}
        # Any other path in a file of settings may lead to storage that hangs.
        files = [each for each in names if holder.is_forwarder() or each.endswith((".sock", ".socket", "-sock"))]
        for api in usable:
            if api["port"]:
                places = "|".join(map(re.escape, ("localhost", "127.0.0.1", "[::1]", "0.0.0.0", api["address"])))
                is_named = re.search(rf"(?:{places})[: ]{api['port']}\b", text)
                # A stream that is passed on still has to show a certificate, unless the proxy has one.
                if is_named and (api["users"] or "cert" in text):
                    return api
            elif any(holder.shares(api["address"], each) for each in files):
                return api
        return None

    def _ask(self, holder: Holder, door: Door, target: RuntimeApi | None) -> str | None:
        """What it says to Docker's ping. None where asking could hurt a job, or start a daemon."""
        behind = [target] if target else [each for each in self.apis.values() if each["runtime"] == "docker"]
        is_safe = holder.name in PROXIES or door.port in DOCKER_PORTS or self.may_ask(holder.name, door.port)
        if (
            not (self.may_connect and is_safe and holder.process and door.port)
            or door.is_inside
            or holder.name == "systemd"
        ):
            return None
        if any(each["is_idle"] or each["runtime"] not in ("docker", "podman") for each in behind):
            return None
        with contextlib.suppress(Unreadable):
            return None if self.found.is_shared(door.port, holder.process) else handshake.ping(door.address, door.port)
        return None

    def _add_proxy(self, holder: Holder) -> bool:
        if not (target := self._target(holder)):
            return False
        runtime, is_idle = target["runtime"], target["is_idle"] or not holder.process
        via = " of ".join(filter(None, (holder.program, holder.unit)))
        for door in self._unclaimed(holder):
            if holder.is_forwarder():
                line = " ".join(holder.words)
                # socat verifies clients unless it is told not to, and ncat only if it is told to.
                verifies = re.search(r"(?i)ssl-l(isten)?:(?!\S*verify=(0|false|no))|--ssl-verify", line)
                self._add(door, runtime, via, is_idle, bool(verifies), target["doubt"])
                continue
            said = self._ask(holder, door, target)
            if said != handshake.OTHER or holder.name in PROXIES:
                is_sure = said in (handshake.ANSWERS, handshake.REFUSES)
                doubt = None if is_sure else f"it may pass requests on to {target['address']}"
                self._add(door, runtime, via, is_idle, said == handshake.REFUSES, doubt)
        return True

    def _unclaimed(self, holder: Holder) -> Iterator[Door]:
        for door in holder.doors:
            if door not in self.apis and (door.port or (holder.is_proxy() and holder.shares(door.address))):
                yield door

    def _add_dockers_ports(self, holder: Holder, only: Door | None = None) -> None:
        """Whatever has one of Docker's registered ports is asked, since a proxy need not say where it leads."""
        if holder.process and holder.process.pid in self.found.gpu_holders:
            return
        for door in [only] if only else holder.doors:
            if door.port in DOCKER_PORTS and door not in self.apis and not door.is_inside:
                said = self._ask(holder, door, None)
                if said in (None, handshake.ANSWERS):
                    doubt = None if said else "it has Docker's port, and could not be asked"
                    self._add(door, "docker", None if only else holder.program, not holder.process, doubt=doubt)
