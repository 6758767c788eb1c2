"""Policies beside the evidence. Each part is stored once, under its digest, however many hosts have it."""

from __future__ import annotations

import functools
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from .run import writing

FOLDER = "policies"
# A larger variable, such as the roster, is a part of its own: hosts that differ in a small one still share it.
OWN_PART_BYTES = 1024
MAX_PARTS = 256
NAMED = re.compile(rb'"policy":\s*\[([^\]]{0,32768})\]')


def name_of(digest: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise ValueError("it names its policy by something that is no digest")
    return f"{FOLDER}/{digest}.json"


def save(folder: Path, policy: Mapping[str, Any]) -> list[str]:
    """Gives the digests of its parts."""
    large = sorted(name for name, value in policy.items() if len(json.dumps(value)) > OWN_PART_BYTES)
    small = {name: policy[name] for name in sorted(policy.keys() - large)}
    digests = []
    for part in (small, *({name: policy[name]} for name in large)):
        content = json.dumps(part, indent=1).encode() + b"\n"
        digests.append(hashlib.sha256(content).hexdigest())
        keep(folder / name_of(digests[-1]), content)
    return digests


def keep(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        with writing(path) as file:
            file.write(content)


@functools.lru_cache(maxsize=64)
def _parsed(digest: str, content: bytes) -> dict[str, Any]:
    if hashlib.sha256(content).hexdigest() != digest:
        raise ValueError(f"{name_of(digest)} was altered")
    return dict(json.loads(content))


def load(digests: list[str], read: Callable[[str], bytes]) -> dict[str, Any]:
    """`read` gives a file of the report folder or the bundle, by its name there."""
    if len(digests) > MAX_PARTS:
        raise ValueError(f"its policy has more than {MAX_PARTS} parts")
    parts = (_parsed(digest, read(name_of(digest))) for digest in digests)
    return {name: value for part in parts for name, value in part.items()}


def named_by(records: Iterable[Path]) -> list[str]:
    """The parts that these files refer to. Evidence of version 1 holds its own policy, and a damaged file has none."""
    # Parsing each file whole would take a tenth of a large report's time.
    lists = {found for path in records for found in NAMED.findall(path.read_bytes())}
    return sorted({name_of(digest.decode()) for each in lists for digest in re.findall(rb'"([0-9a-f]{64})"', each)})
