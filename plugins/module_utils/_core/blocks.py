"""Block devices and mounts, as sysfs and /proc show them. A device goes by its kernel name, such as dm-3."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from .host import Host, Unreadable

SYSFS = "/sys/class/block"
# dm-verity and dm-integrity are also CRYPT-, and encrypt nothing.
ENCRYPTING = ("CRYPT-LUKS1-", "CRYPT-LUKS2-", "CRYPT-PLAIN-")


class Mount(NamedTuple):
    id: str
    parent: str
    number: str
    point: str
    type: str
    source: str
    # The folder of the file system that is mounted.
    root: str
    is_writable: bool
    # The mount's own, and its file system's.
    options: tuple[str, ...] = ()


def unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def is_under(path: str, folder: str) -> bool:
    return (path.rstrip("/") + "/").startswith(folder.rstrip("/") + "/")


def mounts(host: Host, seen_by: int | str = "self") -> list[Mount]:
    found = []
    for line in (host.read(f"/proc/{seen_by}/mountinfo") or "").split("\n"):
        before, after = (part.split(" ") for part in line.partition(" - ")[::2])
        if len(before) > 4 and len(after) > 1:
            root, point, source = map(unescaped, (before[3], before[4], after[1]))
            options = tuple(",".join(before[5:6] + after[2:]).split(","))
            found.append(
                Mount(before[0], before[1], before[2], point, after[0], source, root, "ro" not in options, options)
            )
    if not found:
        raise Unreadable(f"/proc/{seen_by}/mountinfo is not visible")
    return found


def mount_of(table: list[Mount], path: str) -> Mount:
    """Walks down as the kernel does, since the longest match may be hidden under a later mount."""
    ids = {each.id for each in table}
    found = None
    below = [each for each in table if each.parent not in ids or each.parent == each.id]
    while on_the_way := [each for each in below if is_under(path, each.point)]:
        found = min(on_the_way, key=lambda each: len(each.point))
        below = [each for each in table if each.parent == found.id != each.id]
    if not found:
        raise Unreadable(f"no mount holds {path}")
    return found


def swaps(host: Host) -> list[tuple[str, str]]:
    """The path and the type of each swap area in use."""
    text = host.read("/proc/swaps")
    if text is None:
        raise Unreadable("/proc/swaps is not visible")
    return [(unescaped(line.split()[0]), line.split()[1]) for line in text.splitlines()[1:]]


def name_of(host: Host, path: str) -> str | None:
    """The device that a path under /dev leads to."""
    name = os.path.basename(host.real_path(path))
    if path.startswith("/dev/mapper/"):
        # Without udev, that is a node and no link.
        return mapping(host, os.path.basename(path))
    return name if path.startswith("/dev/") and host.exists(f"{SYSFS}/{name}") else None


def device_of(host: Host, mount: Mount) -> str | None:
    link = host.link(f"/sys/dev/block/{mount.number}")
    return os.path.basename(link) if link else name_of(host, mount.source)


def attribute(host: Host, device: str, name: str) -> str:
    return host.value(f"{SYSFS}/{device}/{name}") or ""


def mapping(host: Host, name: str) -> str | None:
    """The device-mapper device of that name."""
    devices = (each for each in host.names(SYSFS) or () if each.startswith("dm-"))
    return next((each for each in devices if attribute(host, each, "dm/name") == name), None)


def shown(host: Host, device: str) -> str:
    return attribute(host, device, "dm/name") or device


def encrypts(host: Host, device: str) -> bool:
    return attribute(host, device, "dm/uuid").startswith(ENCRYPTING)


def disk_of(host: Host, device: str) -> str:
    """The disk that holds a partition; any other device is its own."""
    is_partition = attribute(host, device, "partition")
    return os.path.basename(os.path.dirname(host.real_path(f"{SYSFS}/{device}"))) if is_partition else device


def partitions(host: Host, device: str) -> list[str]:
    entries = host.names(f"{SYSFS}/{device}") or ()
    return [each for each in entries if each.startswith(device) and attribute(host, each, "partition")]


def beneath(host: Host, device: str) -> list[str]:
    disk = disk_of(host, device)
    return [disk] if disk != device else host.names(f"{SYSFS}/{device}/slaves") or []


def rests_on(host: Host, device: str, base: str) -> bool:
    return device == base or any(rests_on(host, each, base) for each in beneath(host, device))


def is_flash(host: Host, device: str) -> bool:
    return attribute(host, disk_of(host, device), "queue/rotational") == "0"


def is_in_service(host: Host, name: str, mount: str) -> bool:
    """Whether the open volume is what a program finds at its mount point, or is swapped to."""
    device = mapping(host, name)
    if not device or not mount:
        return bool(device)
    if mount == "swap":
        return any(name_of(host, path) == device for path, _kind in swaps(host))
    found = mount_of(mounts(host), mount)
    return found.point == mount and device_of(host, found) == device
