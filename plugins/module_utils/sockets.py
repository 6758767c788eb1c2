"""The host's TCP sockets, from /proc."""

from __future__ import annotations

import ipaddress
import struct
from typing import NamedTuple

from .host import Host, Unreadable

ESTABLISHED, LISTENING = "01", "0A"
STALLED_RETRIES = 4


class Socket(NamedTuple):
    address: str
    port: int
    peer: str
    is_listening: bool
    inode: str
    # Established, and not repeating what the peer has failed to acknowledge.
    is_flowing: bool = False


def _address(text: str) -> str:
    # The kernel prints an address as 32-bit words in the processor's byte order.
    words = [int(text[start : start + 8], 16) for start in range(0, len(text), 8)]
    return str(ipaddress.ip_address(struct.pack(f"={len(words)}I", *words)))


def tcp_sockets(host: Host) -> list[Socket]:
    over_ipv4 = host.read("/proc/net/tcp")
    if over_ipv4 is None:
        raise Unreadable("/proc/net/tcp is missing")
    found = []
    for table in (over_ipv4, host.read("/proc/net/tcp6") or ""):
        for row in map(str.split, table.splitlines()[1:]):
            (address, port), peer = row[1].split(":"), row[2].partition(":")[0]
            is_flowing = row[3] == ESTABLISHED and int(row[6], 16) < STALLED_RETRIES
            found.append(
                Socket(_address(address), int(port, 16), _address(peer), row[3] == LISTENING, row[9], is_flowing)
            )
    return found
