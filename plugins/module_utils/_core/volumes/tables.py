"""Reading crypttab and fstab."""

from __future__ import annotations

import os
import re

from .. import blocks
from ..host import Host

CRYPTTAB, FSTAB = "/etc/crypttab", "/etc/fstab"


def mark_of(name: str) -> str:
    """The mount option by which our line in fstab is known."""
    return f"x-gpusec.volume={name}"


def fields_of(line: str) -> list[str]:
    words = line.removeprefix("\ufeff").split()
    return [] if not words or words[0].startswith("#") else [*words, "", "", ""]


def entries(host: Host, table: str) -> list[list[str]]:
    return [fields for fields in map(fields_of, (host.read(table) or "").splitlines()) if fields]


def crypttab_entry(host: Host, name: str) -> list[str] | None:
    return next((fields for fields in entries(host, CRYPTTAB) if fields[0] == name), None)


def named_slot(entry: list[str] | None) -> int | None:
    """The only key slot that a line of crypttab tries."""
    found = re.search(r"(?:^|,)key-?slot=([0-9]+)", entry[3] if entry else "")
    return int(found[1]) if found else None


def fstab_entry(host: Host, mount: str, sources: list[str]) -> list[str] | None:
    """Swap has no mount point, and is known by its source."""
    for fields in entries(host, FSTAB):
        if fields[0] in sources if mount == "swap" else os.path.normpath(blocks.unescaped(fields[1])) == mount:
            return fields
    return None


def path_of(source: str) -> str:
    """The device that a table's source field names."""
    tag, is_tagged, value = source.partition("=")
    return "/dev/disk/by-{}/{}".format(tag.lower(), value.strip("\"'")) if is_tagged else source
