"""The names in a host's certificate, as the host asks for them and the controller expects them."""

from __future__ import annotations

import ipaddress

LONGEST_COMMON_NAME = 64


def canonical(name: str) -> str:
    try:
        return str(ipaddress.ip_address(name.strip()))
    except ValueError:
        return name.lower()


def common_name(names: list[str]) -> str:
    return names[0][:LONGEST_COMMON_NAME]


def is_address(name: str) -> bool:
    return ":" in name or name.replace(".", "").isdigit()
