"""What a device holds, and who uses it."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator

from .. import blocks
from ..host import Host, Unreadable
from ..text import pairs
from .tools import Failed, call, try_to

MIB = 1 << 20
END, SAMPLE, SAMPLES = 4 * MIB, 64 << 10, 256
SMALLEST, SMALLEST_XFS = 64 * MIB, 320 * MIB
# luksFormat fills its area with noise before it writes a signature. While it runs, the last sector says whose noise it is.
HEADER_AREA = 32 * MIB
CLAIM = b"gpusec: a LUKS2 header is being written; schema_version 1\n".ljust(512, b"\0")
SERIALS = ("serial", "device/serial", "device/vpd_pg80", "wwid", "device/wwid", "dm/uuid", "md/uuid")
# They look at every device that changes, and let go at once.
PROBERS = ("systemd-udevd", "(udev-worker)")
BLKPBSZGET = 0x127B


def size_of(device: str) -> int:
    with open(device, "rb", buffering=0) as file:
        return file.seek(0, os.SEEK_END)


def largest_sector(device: str) -> int:
    return 512 if size_of(device) % 4096 else 4096


def physical_sector(device: str) -> int:
    """The most that a power cut leaves either written or unwritten. An image file is written by the page."""
    if os.path.isfile(device):
        return 4096
    with open(device, "rb", buffering=0) as file:
        return int.from_bytes(fcntl.ioctl(file, BLKPBSZGET, bytes(4)), sys.byteorder)


def read(device: str, offset: int, length: int) -> bytes:
    with open(device, "rb", buffering=0) as file:
        return os.pread(file.fileno(), length, offset)


def read_afresh(device: str, offset: int, length: int) -> bytes:
    """cryptsetup writes past the cache."""
    with open(device, "rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return os.pread(file.fileno(), length, offset)


def write(device: str, pieces: list[tuple[int, bytes]]) -> None:
    with open(device, "r+b") as file:
        for offset, piece in pieces:
            file.seek(offset)
            file.write(piece)
        file.flush()
        os.fsync(file.fileno())


def _regions(size: int) -> list[tuple[int, int]]:
    between = [(size * index // (SAMPLES + 1) // 4096 * 4096, SAMPLE) for index in range(1, SAMPLES + 1)]
    return [(0, END), *between, (size - END, END)]


def _samples(device: str) -> Iterator[tuple[int, bytes]]:
    with open(device, "rb", buffering=0) as file:
        # Another machine may have written to a shared disk since it was cached.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        for offset, length in _regions(file.seek(0, os.SEEK_END)):
            sample = os.pread(file.fileno(), length, offset)
            if len(sample) != length:
                raise Failed(f"{device} cannot be read at byte {offset}")
            yield offset, sample


def is_claimed(device: str) -> bool:
    return read(device, size_of(device) - len(CLAIM), len(CLAIM)) == CLAIM


def claim(device: str) -> None:
    write(device, [(size_of(device) - len(CLAIM), CLAIM)])


def drop_claim(device: str) -> None:
    if is_claimed(device):
        write(device, [(size_of(device) - len(CLAIM), bytes(len(CLAIM)))])


def first_data(device: str, start: int = 0) -> int | None:
    """Where the samples from `start` on first hold anything but zeros."""
    for offset, whole in _samples(device):
        sample = whole.removesuffix(CLAIM)
        if offset >= start and sample != bytes(len(sample)):
            return offset + len(sample) - len(sample.lstrip(b"\0"))
    return None


def signatures(host: Host, device: str) -> list[str]:
    """All of them, where blkid gives one."""
    listed = json.loads(call(host, ["wipefs", "--json", device]).strip() or "{}").get("signatures", [])
    labelled = (each["type"] + (f" labelled {each['label']!r}" if each.get("label") else "") for each in listed)
    return list(dict.fromkeys(labelled))


def tags(host: Host, device: str) -> dict[str, str]:
    done = try_to(host, ["blkid", "--probe", "--output", "export", device])
    if done.status not in (0, 2):
        raise Failed(f"blkid cannot tell what {device} holds: {done.complaint or 'it has several signatures'}")
    return pairs(done.stdout.decode(errors="replace"), "=")


def findings(host: Host, device: str) -> list[str]:
    """Why the device is not blank."""
    found = [f"a signature of {each}" for each in signatures(host, device)]
    name = blocks.name_of(host, device)
    found += [f"the partition {each}" for each in (blocks.partitions(host, name) if name else ())]
    offset = None if found else first_data(device, HEADER_AREA if is_claimed(device) else 0)
    return found if offset is None else [f"data with no signature, at byte {offset}"]


def _openers(host: Host, paths: set[str]) -> Iterator[str]:
    for pid in filter(str.isdigit, host.required_names("/proc")):
        try:
            links = {host.link(f"/proc/{pid}/fd/{number}") for number in host.names(f"/proc/{pid}/fd") or ()}
        except Unreadable:
            continue
        if links & paths and (program := host.value(f"/proc/{pid}/comm")) not in (None, *PROBERS):
            yield f"open in {program} ({pid})"


def users(host: Host, device: str) -> list[str]:
    """Who has the device, or a partition of it."""
    name = blocks.name_of(host, device)
    if not name:
        return []
    parts = [name, *blocks.partitions(host, name)]
    paths = {f"/dev/{part}" for part in parts}
    found = [f"mounted on {each.point}" for each in blocks.mounts(host) if blocks.device_of(host, each) in parts]
    found += ["in use as swap" for path, _kind in blocks.swaps(host) if blocks.name_of(host, path) in parts]
    for part in parts:
        found += [f"held by {blocks.shown(host, each)}" for each in host.names(f"{blocks.SYSFS}/{part}/holders") or ()]
    loops = (each for each in host.required_names(blocks.SYSFS) if each.startswith("loop"))
    found += [f"held by {each}" for each in loops if blocks.attribute(host, each, "loop/backing_file") in paths]
    if any(_openers(host, paths)):
        # It may be one of udev's helpers, after a write of ours.
        try_to(host, ["udevadm", "settle", "--timeout=30"])
        found += _openers(host, paths)
    try:
        os.close(os.open(device, os.O_RDONLY | os.O_EXCL))
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return found or ["held by the kernel, or mounted in another namespace"]
    return found


def _serial(host: Host, device: str) -> str:
    name = blocks.name_of(host, device)
    for source in SERIALS if name else ():
        try:
            with open(host.path(f"{blocks.SYSFS}/{blocks.disk_of(host, str(name))}/{source}"), "rb") as file:
                # The SCSI page has four bytes of its own in front.
                text = file.read()[4 * source.endswith("pg80") :].decode(errors="replace")
        except OSError:
            continue
        if serial := "_".join(re.findall(r"[A-Za-z0-9.-]+", text)):
            number = blocks.attribute(host, str(name), "partition")
            return f"{serial}-part{number}" if number else serial
    return "no-serial"


def confirmation(host: Host, device: str) -> str:
    """Names this device as it is now, and no longer once it has been formatted."""
    digest = hashlib.sha256(str(size_of(device)).encode())
    for _offset, sample in _samples(device):
        digest.update(sample)
    return f"{_serial(host, device)}:{digest.hexdigest()[:20]}"


def wipe(host: Host, device: str) -> None:
    """Make it count as blank. What lies between the samples stays on the medium until it is overwritten."""
    name = blocks.name_of(host, device)
    call(host, ["wipefs", "--all", "--force", device])
    write(device, [(offset, bytes(length)) for offset, length in _regions(size_of(device))])
    if name and blocks.partitions(host, name):
        call(host, ["udevadm", "settle"])
        try_to(host, ["partx", "--delete", device])
