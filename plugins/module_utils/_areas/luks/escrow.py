"""The host's half of escrow. It encrypts here, so that no key in the clear ever passes through Ansible."""

from __future__ import annotations

import base64
import gzip
import os
from typing import Any

from ..._core.host import Host
from ..._core.volumes.tools import Failed, call
from .header import BINARY_BYTES, UNFINISHED, Header, label_of, mark_finished


def encrypt(host: Host, recipients: list[str], clear: bytes) -> str:
    sealed = call(host, ["age", "--encrypt", "--recipients-file", "\n".join(recipients).encode()], clear)
    return base64.b64encode(sealed).decode()


def _backup(header: Header, name: str, secret: bytes | None) -> bytes:
    """With zeros for the noise in unused key slots, which takes it from 16 MiB to 250 KiB a slot."""
    with header.backup(name) as copy:
        path, size = copy.device, os.path.getsize(copy.device)
        areas = [each["area"] for each in copy.lasting_slots.values()]
        both_headers = 2 * (int(copy.metadata["config"]["json_size"]) + BINARY_BYTES)
        with open(path, "r+b") as file:
            regions = [(0, both_headers), *((int(each["offset"]), int(each["size"])) for each in areas)]
            kept = [(offset, os.pread(file.fileno(), length, offset)) for offset, length in regions]
            file.truncate(0)
            file.truncate(size)
            for offset, piece in kept:
                os.pwrite(file.fileno(), piece, offset)
        # It may be restored over data one day.
        if (label := label_of(path)) and label.subsystem == UNFINISHED:
            mark_finished(header.host, path)
        if secret and not copy.accepts(secret):
            raise Failed(f"the backup of the header of {header.device} does not open")
        with open(path, "rb") as backup:
            return gzip.compress(backup.read(), 1)


def parcel(header: Header, name: str, recipients: list[str], secret: bytes | None) -> dict[str, Any]:
    label = label_of(header.device)
    return {
        "name": name,
        "uuid": label.uuid if label else "",
        "header_id": header.fingerprint,
        "is_reencrypting": header.is_reencrypting,
        "header": encrypt(header.host, recipients, _backup(header, name, secret)),
    }
