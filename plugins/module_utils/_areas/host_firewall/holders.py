"""What stands behind each listening socket: a process, or the service that systemd would start for it."""

from __future__ import annotations

import functools
import glob
import os
import posixpath
import re
import stat
from typing import NamedTuple

from ..._core import systemd
from ..._core.access.accounts import find, rows
from ..._core.host import Host, Unreadable
from ..._core.processes import NAME_LENGTH, Process
from ..._core.sockets import LOOPBACK, tcp_sockets
from ..._core.text import is_within, pairs
from .inventory import Inventory
from .services import FORWARDERS, PROXIES, RUNTIMES

# The system's own sockets, which spare most hosts a question to systemd.
SYSTEMDS_OWN = (
    *("/run/systemd/", "/run/udev/", "/run/dbus/", "/run/lvm/", "/run/uuidd/", "/run/ssh-unix-local/", "/run/snapd"),
    *("@/org/", "@ISCSI"),
)
MOST_FILES, MOST_BYTES = 200, 1 << 18


class Door(NamedTuple):
    """A listening socket. A Unix socket has a path, or @ and a name, and no port."""

    address: str
    port: int = 0
    inode: str = ""
    # In another network namespace, such as a container's.
    is_inside: bool = False


class Holder:
    def __init__(self, host: Host, process: Process | None, unit: str | None = None, shown: str = "") -> None:
        """`shown` is what systemd says of the service that `unit` would start."""
        self.host, self.process, self.unit, self.shown = host, process, unit, shown
        self.doors: list[Door] = []
        self.root = f"/proc/{process.pid}/root" if process and host.exists(f"/proc/{process.pid}/root") else ""
        # A shell or `env` may stand before the program.
        names = [process.name] if process else [posixpath.basename(each)[:NAME_LENGTH] for each in self.words]
        self.name = next((each for each in names if each in (*RUNTIMES, *FORWARDERS, *PROXIES)), [*names, "systemd"][0])
        self.program = "systemd-socket-proxyd" if self.name == FORWARDERS[0] else self.name

    @functools.cached_property
    def words(self) -> list[str]:
        if self.process:
            return [self.process.name, *self.process.arguments()]
        return " ".join(re.findall(r"argv\[\]=(.*?) ; ignore_errors", self.shown)).split()

    @functools.cached_property
    def ids(self) -> tuple[int, list[int]]:
        """Its account and groups."""
        if self.process:
            status = pairs(self.host.read(f"/proc/{self.process.pid}/status") or "")
            gids = [*status.get("Gid", "").split(), *status.get("Groups", "").split()]
            return min(map(int, status.get("Uid", "-1").split())), [*map(int, gids)]
        shown = pairs(self.shown, "=")
        if shown.get("User", "") in ("", "root", "0") and shown.get("DynamicUser") != "yes":
            return 0, []
        account = find(self.host, shown["User"])
        named = {shown["Group"], *shown["SupplementaryGroups"].split()}
        gids = [row[2] for row in rows(self.host, "/etc/group", 4) if named & {row[0], row[2]}]
        return account.uid if account else -1, [
            *map(int, gids),
            *(os.getgrouplist(account.name, account.gid) if account else ()),
        ]

    def is_forwarder(self) -> bool:
        return self.name in FORWARDERS or "dial-stdio" in self.words

    def is_proxy(self) -> bool:
        return self.name in PROXIES or self.is_forwarder()

    def is_in_container(self) -> bool:
        return bool(self.process and self.process.container())

    def _own(self, path: str) -> str:
        """Where the audit finds a path as it sees it. The link /var/run would lead out of its root."""
        if not path.startswith("/") and self.process:
            return f"/proc/{self.process.pid}/cwd/{path}"
        return self.root + re.sub("^/var/run/", "/run/", path) if self.root else path

    def _stat(self, path: str) -> os.stat_result | None:
        try:
            return self.host.stat(path)
        except Unreadable:
            return None

    def shares(self, path: str, own_path: str | None = None) -> bool:
        """Whether its own path is that one of the host."""
        if not own_path and (path.startswith("@") or not self.is_in_container()):
            return True
        ours, its = self._stat(path), self._stat(self._own(own_path or path))
        return bool(ours and its and os.path.samestat(ours, its))

    def settings_text(self, under_etc: str | None) -> str:
        """Its arguments, the files that they name, and its settings and variables. It holds secrets, and stays on the host."""
        line = " ".join([*self.words, *re.findall(r"(?m)^Environment(?:Files)?=(.*)", self.shown)])
        paths = [self._own(each) for each in re.findall(r"[\w./+-]*[./][\w./+-]+", line)]
        if under_etc and self.process:
            line += " " + (self.host.read(f"/proc/{self.process.pid}/environ") or "").replace("\0", " ")
        for top in glob.glob(self.host.path(f"{self.root}/etc/{under_etc}*")) if under_etc else ():
            found = [top, *(f"{folder}/{name}" for folder, _inner, names in os.walk(top) for name in names)]
            paths += ["/" + os.path.relpath(each, self.host.root) for each in found if "-available/" not in each]
        infos = {path: self._stat(path) for path in paths[:MOST_FILES]}
        files = [
            path
            for path, info in infos.items()
            if info and stat.S_ISREG(info.st_mode) and 0 < info.st_size < MOST_BYTES
        ]
        return "\n".join([line, *(re.sub(r"(?m)^\s*#.*", "", self.host.read(path) or "") for path in files)])


def _doors(host: Host, seen_by: int | None = None) -> list[Door]:
    table = host.read(f"/proc/{seen_by}/net/unix" if seen_by else "/proc/net/unix") or ""
    # That flag marks a socket that accepts connections.
    found = [Door(path, 0, inode) for inode, path in re.findall(r" 00010000 \w+ \w+ +(\d+) (.+)", table)]
    for each in tcp_sockets(host, seen_by) if seen_by else ():
        if each.is_listening and not is_within(each.address, LOOPBACK):
            found.append(Door(each.address, each.port, each.inode, is_inside=True))
    return found


def _waiting_services(host: Host, doors: list[Door]) -> list[Holder]:
    """Those behind sockets that only systemd holds. Asking systemd starts none of them."""

    def show(properties: str, *units: str) -> list[str]:
        return host.output(["systemctl", "show", f"--property={properties}", "--", *units]).strip().split("\n\n")

    waiting = {}
    for shown in show("Id,Listen,Triggers,Accept", "*.socket"):
        listens = {re.sub(r"^\[(.*)\]", r"\1", each) for each in re.findall(r"(?m)^Listen=(.*) \(", shown)}
        if own := [each for each in doors if (f"{each.address}:{each.port}" if each.port else each.address) in listens]:
            unit = pairs(shown, "=")
            # With Accept=yes each connection gets an instance of a template.
            template = re.sub(r"(@.*)?\.socket$", "@0.service", unit["Id"])
            waiting[unit["Id"]] = template if unit["Accept"] == "yes" else unit["Triggers"].partition(" ")[0], own
    properties = "Id,ExecStart,Environment,EnvironmentFiles,User,Group,SupplementaryGroups,DynamicUser"
    services = show(properties, *(service for service, _own in waiting.values())) if waiting else []
    holders = []
    for (name, (_service, own)), shown in zip(waiting.items(), services):
        holders.append(Holder(host, None, name, shown))
        holders[-1].doors = own
    return holders


def find_holders(found: Inventory) -> list[Holder]:
    host = found.host
    known = (*RUNTIMES, *FORWARDERS, *PROXIES)
    if hidden := [each.name for each in found.hidden if each.name in known]:
        raise Unreadable(f"the open files of {hidden[0]} could not be read")
    doors = [
        Door(each.address, each.port, each.inode)
        for each in found.sockets
        if each.is_listening and each.protocol == "tcp"
    ]
    doors += _doors(host)
    for process in (each for each in found.daemon.processes if each.name in known):
        is_elsewhere = host.link(f"/proc/{process.pid}/ns/net") != host.link("/proc/self/ns/net")
        # A rootless daemon's network is out of reach, but for the ports that a process of the host holds for it.
        if is_elsewhere and (process.name not in RUNTIMES or process.uid() == 0):
            for door in (each for each in _doors(host, process.pid) if found.owners.get(each.inode) == process):
                published = [
                    Door(each.addresses[0], each.port, door.inode)
                    for each in found.listeners
                    if (each.process, each.protocol, each.own_port) == (process, "tcp", door.port) and each.published_by
                ]
                doors += published if published and process.name not in RUNTIMES else [door]
    holders: dict[int, Holder] = {}
    idle = []
    for door in doors:
        owner = found.owners.get(door.inode)
        if owner and owner.pid != 1:
            if door.address[0] not in "/@" and not door.port:
                door = door._replace(address=posixpath.join(host.link(f"/proc/{owner.pid}/cwd") or "/", door.address))  # noqa: PLW2901
            holders[owner.pid] = holders.get(owner.pid) or Holder(host, owner)
            holders[owner.pid].doors.append(door)
        elif not door.address.startswith(SYSTEMDS_OWN):
            idle.append(door)
    return [*holders.values(), *(_waiting_services(host, idle) if idle and systemd.is_running(host) else ())]
