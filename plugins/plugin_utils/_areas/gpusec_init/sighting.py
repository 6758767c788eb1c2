"""What a host said of itself. An inventory is code to Ansible, so only values of a known form are kept."""

from __future__ import annotations

import contextlib
import ipaddress
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ....module_utils._core.parallel import failure
from ....module_utils._core.ssh import keys
from ..._evidence.evidence import MISSHAPEN
from ..._policy import roster

PIN_VARIABLE = r"nvidia_stack_(toolkit_)?version|rocm_stack_((driver_)?version|components)"


class Account(NamedTuple):
    uid: int
    is_person: bool
    is_local: bool
    is_active: bool
    is_kept_out: bool
    has_password: bool
    directory_groups: list[str]


class Pin(NamedTuple):
    variables: tuple[tuple[str, str], ...]
    obstacle: str


class Sighting(NamedTuple):
    # The account that Ansible connects as, and the controller's address as the host sees it, if it is over SSH.
    login: str
    controller: str | None
    accounts: dict[str, Account]
    keys: dict[str, list[keys.Key]]
    admins: list[str]
    schedulers: list[str]
    addresses: list[ipaddress.IPv4Interface | ipaddress.IPv6Interface]
    ports: list[int]
    ssh_ports: list[int]
    unsupported: str
    pins: list[Pin]
    # Why a part is empty, for each that could not be read.
    gaps: list[str]


def _account(said: Mapping[str, Any]) -> Account:
    groups = [name for name in said["directory_groups"] if roster.GROUP_NAME.fullmatch(name)]
    flags = {name: bool(said[name]) for name in ("is_person", "is_local", "is_active", "is_kept_out", "has_password")}
    return Account(uid=int(said["uid"]), directory_groups=groups, **flags)


def _pin(said: Mapping[str, Any]) -> Pin:
    variables = tuple(said["variables"].items())
    if not variables or not all(
        re.fullmatch(PIN_VARIABLE, name) and re.fullmatch(r"[a-z0-9.]{1,20}", value) for name, value in variables
    ):
        raise ValueError
    return Pin(variables, str(said["obstacle"])[:200])


def _keys(lines: list[str]) -> list[keys.Key]:
    return [key._replace(options="", comment="") for key in map(keys.parse, lines)]


# For each part, how it is read, and what stands for one that could not be.
PARTS: dict[str, tuple[Callable[[Any], Any], Any]] = {
    "accounts": (lambda said: {name: _account(each) for name, each in said.items()}, {}),
    "keys": (lambda said: {name: _keys(lines) for name, lines in said.items()}, {}),
    "admins": (lambda said: list(map(str, said)), []),
    "schedulers": (lambda said: [str(each)[:40] for each in said], []),
    "addresses": (lambda said: [ipaddress.ip_interface(each.replace("%", "?")) for each in said], []),
    "ports": (lambda said: list(map(int, said)), []),
    "ssh_ports": (lambda said: list(map(int, said)), []),
    "unsupported": (lambda said: "".join(re.findall(r"[a-z0-9._-]", said))[:40], ""),
    "pins": (lambda said: list(map(_pin, said)), []),
}


def vetted(login: str, controller: str | None, probes: Mapping[str, Any]) -> Sighting:
    parts, gaps = {}, []
    for name, (read, nothing) in PARTS.items():
        why = failure(probes.get(name))
        try:
            parts[name] = nothing if why else read(probes[name])
        except MISSHAPEN:
            parts[name], why = nothing, "the host's answer is malformed"
        gaps += [f"its {name} were not read: {str(why)[:200]}"] * bool(why)
    address = None
    with contextlib.suppress(ValueError):
        address = str(ipaddress.ip_address((controller or "").partition("%")[0]))
    return Sighting(login, address, gaps=gaps, **parts)
