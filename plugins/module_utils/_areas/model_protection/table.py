"""The budget's table in the kernel: loading it, reading its counters, and filling its sets."""

from __future__ import annotations

import hashlib
import ipaddress
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..._core.host import Host, Unreadable
from ..._core.networks import joined
from ..._core.state import models
from ..._core.state.models import TABLE

RULES = f"{models.SETTINGS}/budget.nft"
LIMIT = "meta skuid >= 1000 meta skuid != @spared jump limit_user"
# Neighbour discovery, DHCP and the like.
ALWAYS_INSIDE = ("127.0.0.0/8", "::1/128", "ff02::/16", "224.0.0.0/24", "255.255.255.255/32")
FORWARDED = "forwarded"


def _nft(host: Host, *words: str) -> str | None:
    done = host.run(["nft", "--numeric", *" ".join(words).split()])
    if done.status and "No such file or directory" not in done.stderr:
        raise Unreadable(f"nft exited {done.status}: {done.complaint}")
    return None if done.status else done.stdout


def feed(host: Host, lines: Iterable[str]) -> None:
    """In one transaction."""
    done = host.run(["nft", "--file", "-"], stdin="".join(f"{line}\n" for line in lines))
    if done.status:
        raise Unreadable(f"nft refuses the budget's rules: {done.complaint}")


def fingerprint(host: Host) -> str | None:
    """Of the rules without the sets' elements. With the handles, it tells a table from a copy that was loaded later."""
    listed = _nft(host, "--stateless --terse --handle list table", TABLE)
    return listed and hashlib.sha256(f"{host.boot_id()} {listed}".encode()).hexdigest()


def wanted(host: Host, plan: Mapping[str, Any]) -> list[str]:
    if (rules := host.read(RULES)) is None:
        raise Unreadable(f"{RULES} is missing. Run harden")
    inside = {f"inside{version}": joined([*plan["networks"], *ALWAYS_INSIDE], version) for version in (4, 6)}
    return [rules, *filling({**inside, "spared": sorted(map(str, {*plan["spared_uids"].values()}))})]


def filling(sets: Mapping[str, Iterable[str]]) -> list[str]:
    lists = {name: ", ".join(elements) for name, elements in sets.items()}
    return [f"add element {TABLE} {name} {{ {elements} }}" for name, elements in lists.items() if elements]


def refilling(sets: Mapping[str, Iterable[str]]) -> list[str]:
    return [*(f"flush {'map' if name == 'marks' else 'set'} {TABLE} {name}" for name in sets), *filling(sets)]


def delete(host: Host) -> None:
    feed(host, [f"table {TABLE}", f"delete table {TABLE}"])


def counters(host: Host) -> dict[str, int]:
    """Bytes, by `used UID`, `late UID`, `session ADDRESS PORT` and `forwarded`."""
    found = {}
    for name in ("used", "late"):
        listed = _nft(host, "list set", TABLE, name) or ""
        for uid, count in re.findall(r"(\w+) counter packets \d+ bytes (\d+)", listed):
            found[f"{name} {int(uid, 0)}"] = int(count)
    for name in ("sessions4", "sessions6"):
        listed = _nft(host, "list set", TABLE, name) or ""
        for address, port, count in re.findall(r"([0-9a-f.:]+) \. (\d+) [^,}]*?bytes (\d+)", listed):
            found[f"session {ipaddress.ip_address(address)} {port}"] = int(count)
    for count in re.findall(r"bytes (\d+)", _nft(host, "list counter", TABLE, FORWARDED) or ""):
        found[FORWARDED] = int(count)
    return found


def docker_bridges(host: Host) -> list[str]:
    """By their exact names, since another br-* can lead outside."""
    return [f'"{name}"' for name in host.names("/sys/class/net") or () if re.fullmatch(r"br-[0-9a-f]{12}", name)]
