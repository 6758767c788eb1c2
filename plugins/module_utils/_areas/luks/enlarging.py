"""Giving a LUKS2 header more room for JSON, for which cryptsetup has no command.

The room is taken from the start of the area for key slots. No key changes, and nothing at or beyond the data is written.
A header is stored twice, each copy with a checksum. One is always whole here, so a power cut leaves the old layout or
the new one. All is first done to a backup, which cryptsetup has to accept.
"""

from __future__ import annotations

import contextlib
import copy
import fcntl
import hashlib
import json
import os
import stat
from collections.abc import Iterator
from typing import Any

from ..._core.files import make_folder
from ..._core.volumes import content
from ..._core.volumes.tools import Failed
from .header import BINARY_BYTES, Header
from .room import Layout

# The fields of the binary header, from the LUKS2 On-Disk Format Specification.
MAGIC, SIZE, SEQUENCE, HASH = slice(0, 6), slice(8, 16), slice(16, 24), slice(72, 104)
SALT, OFFSET, CHECKSUM = slice(104, 168), slice(256, 264), slice(448, 512)
PRIMARY, SECONDARY = b"LUKS\xba\xbe", b"SKUL\xba\xbe"
CRYPTSETUP_LOCKS = "/run/cryptsetup"
Write = tuple[int, bytes]


def _both_copies(binary: bytes, metadata: dict[str, Any], sequence: int) -> Iterator[Write]:
    """The secondary first: cryptsetup turns to it if the primary is torn."""
    size = int(metadata["config"]["json_size"]) + BINARY_BYTES
    text = json.dumps(metadata, separators=(",", ":"), ensure_ascii=False).encode()
    for magic, offset in ((SECONDARY, size), (PRIMARY, 0)):
        whole = bytearray((binary + text).ljust(size, b"\0"))
        whole[MAGIC], whole[SALT], whole[CHECKSUM] = magic, os.urandom(64), bytes(64)
        for field, number in ((SIZE, size), (SEQUENCE, sequence), (OFFSET, offset)):
            whole[field] = number.to_bytes(8, "big")
        whole[CHECKSUM] = hashlib.new(binary[HASH].rstrip(b"\0").decode(), whole).digest().ljust(64, b"\0")
        yield offset, bytes(whole)


def writes_for(header: Header, size: int) -> list[Write]:
    """In the order in which each must have reached the disk."""
    binary, metadata = content.read(header.device, 0, BINARY_BYTES), copy.deepcopy(header.metadata)
    layout, sequence = Layout(metadata), int.from_bytes(binary[SEQUENCE], "big")
    old_areas, writes, vacated = dict(layout.areas), [], []
    for slot, offset in layout.enlarge(size).items():
        start, length = old_areas[slot]
        # A slot's encryption counts sectors from the slot's own start, so it can be copied as it is.
        writes.append((offset, content.read(header.device, start, length)))
        metadata["keyslots"][slot]["area"]["offset"] = str(offset)
        if start + length > 2 * size:
            vacated.append((2 * size, os.urandom(start + length - 2 * size)))
    writes += _both_copies(binary, metadata, sequence + 1)
    metadata["config"].update(json_size=str(size - BINARY_BYTES), keyslots_size=str(layout.end - 2 * size))
    return [*writes, *_both_copies(binary, metadata, sequence + 2), *vacated]


@contextlib.contextmanager
def _keeping_cryptsetup_out(device: str) -> Iterator[None]:
    """By its own lock: on an image file itself, or on a file that is named after a device and removed when it is free."""
    info, path = os.stat(device), device
    if stat.S_ISBLK(info.st_mode):
        make_folder(CRYPTSETUP_LOCKS, 0o700)
        path = f"{CRYPTSETUP_LOCKS}/L_{os.major(info.st_rdev)}:{os.minor(info.st_rdev)}"
    while True:
        with open(path, "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink:
                yield
                return


def enlarge(header: Header, name: str, size: int, secret: bytes) -> None:
    with header.backup(name) as trial:
        before = content.read(trial.device, 0, 2 * Layout(trial.metadata).header_bytes)
        slots, tokens, writes = trial.slots, trial.metadata["tokens"], writes_for(trial, size)
        content.write(trial.device, writes)
        trial.forget()
        is_whole = (trial.slots, trial.metadata["tokens"], Layout(trial.metadata).header_bytes) == (slots, tokens, size)
        if not is_whole or not trial.accepts(secret):
            raise Failed(f"an enlarged copy of the header of {header.device} does not open, so it was left as it is")
    header.forget()
    with _keeping_cryptsetup_out(header.device):
        if content.read_afresh(header.device, 0, len(before)) != before:
            raise Failed(f"something else is changing the header of {header.device}: run again")
        for each in writes:
            content.write(header.device, [each])
