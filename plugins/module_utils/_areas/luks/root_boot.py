"""How this boot opened the root disk. Our script in the initramfs leaves that in memory, so no record can be stale."""

from __future__ import annotations

import contextlib
import json
from typing import Any

from ..._core import blocks
from ..._core.host import Host
from .root_disks import Disk

RECORD = "/run/gpusec-root-boot"
# A method and its settings.
Way = tuple[str, dict[str, Any]]


def proved_ways(host: Host, disk: Disk, ip: str) -> list[Way]:
    """None unless clevis opened the disk. Then those of our bindings whose secret the initramfs could get.

    Clevis does not say which binding it used, so the script tries each. Tang is proved for one network setting alone.
    """
    lines = [[*line.split(" ", 2), "", ""] for line in (host.read(RECORD) or "").splitlines()]
    own = [each for each in lines if blocks.name_of(host, each[1]) == blocks.name_of(host, disk.device)]
    if not any(each[0] == "Unlocked" for each in own):
        return []
    has_same_network, ways = ["ip", ip] in [each[:2] for each in lines], []
    for line in (each for each in own if each[0] == "unsealed"):
        with contextlib.suppress(ValueError, KeyError, TypeError):
            about = json.loads(line[2])
            if not about["allowed_in"] and (about["method"] != "tang" or has_same_network):
                ways.append((about["method"], about["settings"]))
    return ways
