"""An address, network or name, with a port or without."""

from __future__ import annotations

import contextlib
import ipaddress
import re
import socket
from typing import NamedTuple

NAME = re.compile(r"(?![0-9.]+$)[A-Za-z0-9_]([A-Za-z0-9_.-]{0,252})")


class Endpoint(NamedTuple):
    place: str
    port: int | None


def network(text: str) -> str | None:
    with contextlib.suppress(ValueError):
        found = ipaddress.ip_network(re.sub(r"%[^/]*", "", text), strict=False)
        mapped = getattr(found.network_address, "ipv4_mapped", None) if found.num_addresses == 1 else None
        return f"{mapped}/32" if mapped else str(found)
    return None


def parse(text: str) -> Endpoint:
    """Raises ValueError."""
    with_port = re.fullmatch(r"(?:\[([^\]]+)\]|([^:]+)):([0-9]{1,5})", text)
    place, port = (with_port[1] or with_port[2], int(with_port[3])) if with_port else (text, None)
    if port is not None and not 1 <= port <= 65535:
        raise ValueError("its port must be from 1 to 65535")
    if not network(place) and not NAME.fullmatch(place):
        raise ValueError("it must be an address, a network or a name, such as 10.0.0.0/24, siem:6514 or [fd00::1]:443")
    return Endpoint(network(place) or place, port)


def resolve(place: str) -> list[str]:
    """Its networks, as this host sees them. Empty for a name that has none."""
    if found := network(place):
        return [found]
    try:
        answers = socket.getaddrinfo(place, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return sorted(filter(None, {network(str(answer[4][0])) for answer in answers}))
