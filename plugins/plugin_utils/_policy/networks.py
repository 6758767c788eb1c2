"""Networks and ports in a policy. Each is put in its plain form, which is safe in a rule set."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator
from typing import Any

from ...module_utils._core.ports import spelt


def network_problems(holder: dict[str, Any], key: str, name: str) -> Iterator[str]:
    for index, written in enumerate(holder.get(key, ())):
        try:
            address = ipaddress.ip_interface(written if "%" not in written else "")
        except ValueError:
            yield f"{name} has {written[:80]!r}, which must be an address or a network, such as 10.0.0.0/24. A name will not do."
            continue
        if address.ip != address.network.network_address:
            yield f"{name} has {written}, which could mean the network {address.network} or the host {address.ip}. Write one of those."
        elif getattr(address.ip, "ipv4_mapped", None):
            yield f"{name} has {written}, which no packet carries. Write it as IPv4."
        else:
            holder[key][index] = str(address.network)


def port_problems(holder: dict[str, Any], key: str, name: str, is_required: bool = False) -> Iterator[str]:
    try:
        holder[key] = spelt(holder[key])
    except ValueError as error:
        yield f"{name} has {str(error)!r}, which must be a port from 1 to 65535, or a range such as 8000-8100."
        return
    if is_required and not holder[key]:
        yield f"{name} names no port."
