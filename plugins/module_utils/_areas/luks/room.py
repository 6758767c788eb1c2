"""Whether a change of keys fits into a LUKS2 header, worked out before the first write.

A header has two limits: its JSON, which holds the tokens, and the area for key slots between that and the data.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from ..._core.volumes.opening import KEY_BITS
from .header import BINARY_BYTES, LAST_SLOT

STRIPES = 4000
# Upper bounds, in bytes of JSON: a slot's entry, what we add to a token, two copies of the record, and the segments,
# digests and slot of a re-encryption.
SLOT_JSON, BINDING_JSON, RECORDS_JSON, REENCRYPTION_JSON = 340, 260, 1400, 2400
# It holds the checksums or the journal of the zone that is being re-encrypted.
LEAST_REENCRYPTION_AREA = 64 << 10


class Full(Exception):
    """The area for key slots has no gap that is large enough."""


def json_bytes(value: Any) -> int:
    return len(json.dumps(value, separators=(",", ":")))


def _area_bytes(key_bytes: int) -> int:
    return -(-key_bytes * STRIPES // 4096) * 4096


class Layout:
    """A model of the area for key slots, which places them as cryptsetup does: each in the first gap that fits."""

    def __init__(self, metadata: dict[str, Any]) -> None:
        self.header_bytes = int(metadata["config"]["json_size"]) + BINARY_BYTES
        self.end = 2 * self.header_bytes + int(metadata["config"]["keyslots_size"])
        slots = metadata["keyslots"]
        # By slot, the offset and the length.
        self.areas = {name: (int(each["area"]["offset"]), int(each["area"]["size"])) for name, each in slots.items()}
        self.key_bytes = max(each["key_size"] for each in slots.values())

    def _gap(self, length: int) -> int:
        offset = 2 * self.header_bytes
        for start, taken in sorted(self.areas.values()):
            if offset + length <= start:
                break
            offset = max(offset, start + taken)
        if offset + length > self.end:
            raise Full
        return offset

    def add(self, name: str, length: int = 0) -> None:
        if len(self.areas) > LAST_SLOT:
            raise Full
        length = length or _area_bytes(self.key_bytes)
        self.areas[name] = (self._gap(length), length)

    def remove(self, slots: Iterable[int]) -> None:
        for slot in slots:
            self.areas.pop(str(slot), None)

    def enlarge(self, header_bytes: int) -> dict[str, int]:
        """The new offset of each slot that was in the way."""
        self.header_bytes, moved = header_bytes, {}
        for name, (offset, length) in list(self.areas.items()):
            if offset < 2 * header_bytes:
                moved[name] = self._gap(length)
                # Its old place is not free until all have been copied.
                self.areas[f"{name} moved"] = (moved[name], length)
        for name in moved:
            self.areas[name] = self.areas.pop(f"{name} moved")
        return moved

    def reencrypt(self) -> None:
        """Each slot gets a twin for the new volume key."""
        for name in list(self.areas):
            self.add(f"{name} twin", _area_bytes(KEY_BITS // 8))
        self.add("reencryption", LEAST_REENCRYPTION_AREA)

    def size_for(self, json_needed: int) -> int:
        """The size of a header that holds that much. They come in powers of two."""
        size = self.header_bytes
        while json_needed >= size - BINARY_BYTES:
            size *= 2
        return size
