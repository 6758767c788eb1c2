"""Which system a host runs."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from typing import TypedDict

from .host import Host
from .text import pairs

FAMILIES = {"debian": "debian", "ubuntu": "debian", "rhel": "redhat", "fedora": "redhat"}
PLATFORMS = ("ubuntu2204", "ubuntu2404", "ubuntu2604", "debian12", "debian13", "rhel9", "rhel10")
IN_WORDS = "Ubuntu 22.04, 24.04 and 26.04, Debian 12 and 13, and RHEL, Rocky and Alma 9 and 10"


class System(TypedDict):
    os: str | None
    os_ids: list[str]
    kernel: str
    machine: str
    container: bool
    root: bool


def parse_release(text: str) -> dict[str, str]:
    return {name: value.strip("\"'") for name, value in pairs(text, "=").items()}


def release(host: Host) -> dict[str, str]:
    return parse_release(host.read("/etc/os-release") or "")


def _ids(fields: Mapping[str, str]) -> list[str]:
    return f"{fields.get('ID', '')} {fields.get('ID_LIKE', '')}".split()


def platform(fields: Mapping[str, str]) -> str:
    """As the GPU vendors name their repositories: ubuntu2404, debian13, or rhel9 for any rebuild of it."""
    if rebuilt := re.fullmatch(r"platform:el(\d+)", fields.get("PLATFORM_ID", "")):
        return f"rhel{rebuilt[1]}"
    name = next((each for each in ("ubuntu", "debian", "rhel") if each in _ids(fields)), fields.get("ID", ""))
    version = fields.get("VERSION_ID", "")
    return name + (version.replace(".", "") if name == "ubuntu" else version.partition(".")[0])


def why_unsupported(fields: Mapping[str, str], accepted: Collection[str] = ()) -> str | None:
    has_family, name = bool(FAMILIES.keys() & _ids(fields)), platform(fields)
    if has_family and name in (*PLATFORMS, *accepted):
        return None
    shown = fields.get("PRETTY_NAME") or name or "A system with no /etc/os-release"
    return f"{shown[:80]} is not supported: the roles are for {IN_WORDS}."


def system(host: Host) -> System:
    fields = release(host)
    return {
        "os": fields.get("PRETTY_NAME"),
        "os_ids": _ids(fields),
        "kernel": os.uname().release,
        "machine": os.uname().machine,
        "container": host.is_container(),
        "root": os.geteuid() == 0,
    }


def family(host: Host) -> str | None:
    return next((FAMILIES[name] for name in system(host)["os_ids"] if name in FAMILIES), None)
