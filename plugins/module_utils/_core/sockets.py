"""The host's sockets, from /proc."""

from __future__ import annotations

import ipaddress
import struct
from typing import NamedTuple

from .host import Host, Unreadable
from .parallel import shared_while_fresh

LOOPBACK = ["127.0.0.0/8", "::1/128"]
# The state in which a socket takes packets from anyone. For UDP that is "not connected".
LISTENING = {"tcp": "0A", "udp": "07"}
ESTABLISHED, STALLED_RETRIES = "01", 4


class Socket(NamedTuple):
    address: str
    port: int
    peer: str
    is_listening: bool
    inode: str
    peer_port: int
    protocol: str
    # Established, and not repeating what the peer has failed to acknowledge.
    is_flowing: bool = False


def _address(text: str) -> str:
    # The kernel prints an address as 32-bit words in the processor's byte order.
    words = [int(text[start : start + 8], 16) for start in range(0, len(text), 8)]
    return str(ipaddress.ip_address(struct.pack(f"={len(words)}I", *words)))


@shared_while_fresh
def _sockets(host: Host, protocol: str, folder: str) -> list[Socket]:
    found = []
    for table in (protocol, f"{protocol}6"):
        for row in map(str.split, (host.read(f"{folder}/{table}") or "").splitlines()[1:]):
            (address, port), (peer, peer_port) = row[1].split(":"), row[2].split(":")
            is_listening = row[3] == LISTENING[protocol]
            is_flowing = row[3] == ESTABLISHED and int(row[6], 16) < STALLED_RETRIES
            found.append(
                Socket(
                    _address(address),
                    int(port, 16),
                    _address(peer),
                    is_listening,
                    row[9],
                    int(peer_port, 16),
                    protocol,
                    is_flowing,
                )
            )
    return found


def tcp_sockets(host: Host, seen_by: int | None = None) -> list[Socket]:
    if seen_by:
        return _sockets(host, "tcp", f"/proc/{seen_by}/net")
    if not host.exists("/proc/net/tcp"):
        raise Unreadable("/proc/net/tcp is missing")
    return _sockets(host, "tcp", "/proc/net")


def listening_sockets(host: Host, seen_by: int | None = None) -> list[Socket]:
    """TCP and UDP: the host's, or those in the network namespace of a process."""
    folder = f"/proc/{seen_by}/net" if seen_by else "/proc/net"
    return [each for each in tcp_sockets(host, seen_by) + _sockets(host, "udp", folder) if each.is_listening]
