"""Which system a host runs."""

from __future__ import annotations

import os
from typing import TypedDict

from .host import Host
from .text import pairs

FAMILIES = {"debian": "debian", "ubuntu": "debian", "rhel": "redhat", "fedora": "redhat"}


class System(TypedDict):
    os: str | None
    os_ids: list[str]
    kernel: str
    machine: str
    container: bool
    root: bool


def system(host: Host) -> System:
    release = {name: value.strip("\"'") for name, value in pairs(host.read("/etc/os-release") or "", "=").items()}
    return {
        "os": release.get("PRETTY_NAME"),
        "os_ids": f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split(),
        "kernel": os.uname().release,
        "machine": os.uname().machine,
        "container": host.is_container(),
        "root": os.geteuid() == 0,
    }


def family(host: Host) -> str | None:
    return next((FAMILIES[name] for name in system(host)["os_ids"] if name in FAMILIES), None)
