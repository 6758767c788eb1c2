"""The order of firmware versions, where they have one."""

from __future__ import annotations

import re

NUMBER = re.compile(r"(0x)?[0-9a-f]{1,16}")


def is_older(version: str, other: str) -> bool:
    """False also for versions of different families, which cannot be ordered.

    NVIDIA's fields are hexadecimal, and decimal ones keep their order when read that way.
    """
    fields, others = (re.split(r"[-._]", each.lower()) for each in (version, other))
    differing = [pair for pair in zip(fields, others) if pair[0] != pair[1]]
    if len(fields) != len(others) or not all(NUMBER.fullmatch(field) for pair in differing for field in pair):
        return False
    return [int(field, 16) for field, _other in differing] < [int(field, 16) for _field, field in differing]


def is_same(version: str, other: str) -> bool:
    return version.upper() == other.upper()
