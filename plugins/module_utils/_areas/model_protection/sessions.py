"""Whose SSH session a connection is. Its socket is root's, but a process of the user's holds it."""

from __future__ import annotations

import ipaddress

from ..._core.host import Host
from ..._core.processes import list_processes
from ..._core.sockets import tcp_sockets


def _plain(address: str) -> str:
    return str(getattr(ipaddress.ip_address(address), "ipv4_mapped", None) or address)


def owners(host: Host) -> dict[str, int]:
    """By `session ADDRESS PORT` of the client, the uid. Before the login it is root's or sshd's own."""
    clients = {f"socket:[{each.inode}]": f"session {_plain(each.peer)} {each.peer_port}" for each in tcp_sockets(host)}
    found: dict[str, int] = {}
    for process in (each for each in list_processes(host) if each.name.startswith("sshd")):
        for session in (clients[each] for each in process.open_files() & clients.keys()):
            found[session] = max(found.get(session, 0), process.uid() or 0)
    return found
