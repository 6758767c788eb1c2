"""The table of advisories: which file is in force, and reading it."""

from __future__ import annotations

import datetime
import functools
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..._core.errors import Invalid
from ..._core.user_files import read_text
from ..._policy.values import nearest

SCHEMA_VERSION = 2
MAX_BYTES = 64 << 20
SHIPPED = Path(__file__).with_name("table.json")
VERSION = re.compile(r"v?([0-9]{1,9}(?:\.[0-9]{1,9}){0,5})(?:[-~.]?(alpha|beta|rc)\.?([0-9]{0,9}))?")
AMD_MODEL = r"\bMI[0-9]+[A-Z]?\b"
# By the first number of its firmware's version. ConnectX-6 DE has the chip of ConnectX-6 Dx.
ADAPTERS = {
    "12": "ConnectX-4",
    "14": "ConnectX-4 Lx",
    "16": "ConnectX-5",
    "20": "ConnectX-6",
    "22": "ConnectX-6 Dx",
    "26": "ConnectX-6 Lx",
    "28": "ConnectX-7",
    "40": "ConnectX-8",
    "18": "BlueField-1",
    "24": "BlueField-2",
    "32": "BlueField-3",
}


class Product(NamedTuple):
    label: str
    # How many of a version's leading numbers name its branch.
    branch_parts: int
    # The feed that renews it, if there is one.
    feed: str = ""
    # Whether a branch with no fix of its own is known to be affected. NVIDIA says only that it may be.
    unfixed_is_affected: bool = True
    # Whether its advisories speak for a branch that is newer than all that are listed.
    covers_newer: bool = True


PRODUCTS = {
    "nvidia_driver": Product("NVIDIA driver", 1, "nvidia", unfixed_is_affected=False, covers_newer=False),
    "nvidia_vgpu_manager": Product(
        "NVIDIA Virtual GPU Manager", 1, "nvidia", unfixed_is_affected=False, covers_newer=False
    ),
    "nvidia_toolkit": Product("NVIDIA Container Toolkit", 1, "nvidia"),
    "nvidia_cuda": Product("CUDA Toolkit", 1, "nvidia"),
    "nvidia_dcgm": Product("DCGM", 1, "nvidia"),
    "nvidia_dcgm_exporter": Product("DCGM Exporter", 1, "nvidia"),
    "nvidia_adapter": Product("adapter firmware", 1, "nvidia"),
    "nvidia_ofed": Product("MLNX_OFED", 2, "nvidia"),
    "nvidia_doca": Product("DOCA-Host", 2, "nvidia"),
    "rocm": Product("ROCm", 1, covers_newer=False),
    "amdgpu": Product("amdgpu module", 1, covers_newer=False),
    "runc": Product("runc", 2, "go"),
    "containerd": Product("containerd", 2, "go"),
    "docker": Product("Docker Engine", 1, "go"),
    "slurm": Product("Slurm", 2),
    "munge": Product("MUNGE", 1),
}
# A key that ends in ? may be left out, and * stands for any key.
ADVISORY = {
    "id": "text",
    "published": "date",
    "revised?": "date",
    "source": "text",
    "cves": ["text"],
    "partial?": "flag",
    "fixed": ["version"],
    "introduced?": "version",
    "last_affected?": "version",
    "unplaced?": "flag",
    "unaffected?": ["version"],
    "gpus?": ["model"],
    "adapters?": ["adapter"],
}
PART = {
    "as_of": "date",
    "note?": "text",
    "branches": {"*": {"end_of_life?": "date", "source": "text"}},
    "advisories": [ADVISORY],
}
SHAPE = {f"{name}?": PART for name in PRODUCTS}
# Every task reads the table, so the thousands of rows in these are checked only when they are used.
RELEASES = {"*": {"as_of": "date", "source": "text", "flaws": "list", "packages": "object"}}


def is_date(value: object) -> bool:
    try:
        return datetime.date.fromisoformat(str(value)).isoformat() == value
    except ValueError:
        return False


LEAVES: dict[str, tuple[Callable[[Any], object], str]] = {
    "text": (lambda value: isinstance(value, str) and value, "text"),
    "date": (is_date, 'a date, as in "2026-09-30"'),
    "version": (lambda value: isinstance(value, str) and VERSION.fullmatch(value), 'a version in quotes, as in "1.10"'),
    "model": (lambda value: re.fullmatch(AMD_MODEL, str(value)), 'a model, as in "MI300X"'),
    "adapter": (lambda value: value in ADAPTERS.values(), 'a model, as in "ConnectX-7"'),
    "list": (lambda value: isinstance(value, list), "a list"),
    "object": (lambda value: isinstance(value, dict), "an object"),
    "flag": (lambda value: isinstance(value, bool), "true or false"),
}


def _verify(value: Any, shape: Any, where: str) -> None:
    if isinstance(shape, str):
        if not LEAVES[shape][0](value):
            raise ValueError(f"{where} must be {LEAVES[shape][1]}")
    elif not isinstance(value, type(shape)):
        raise ValueError(f"{where} must be {'a list' if isinstance(shape, list) else 'an object'}")
    elif isinstance(shape, list):
        for index, item in enumerate(value):
            _verify(item, shape[0], f"{where}[{index}]")
    else:
        members = {key.rstrip("?"): member for key, member in shape.items()}
        for key, item in value.items():
            if key not in members and "*" not in members:
                raise ValueError(f"{where}.{key} is not known; did you mean {nearest(key, members)}")
            _verify(item, members.get(key) or members["*"], f"{where}.{key}")
        for key in shape:
            if key[-1] not in "?*" and key not in value:
                raise ValueError(f"{where} needs {key}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError(f"an object that starts with {pairs[0][0]} has one key twice")
    return dict(pairs)


@functools.lru_cache(maxsize=8)
def _load(path: Path, _stamp: object) -> dict[str, Any]:
    try:
        table: dict[str, Any] = json.loads(
            read_text(path, "The table of advisories", MAX_BYTES), object_pairs_hook=_without_repeats
        )
        # Version 2 only added to version 1.
        if not isinstance(table, dict) or str(table.get("schema_version")) not in ("1", str(SCHEMA_VERSION)):
            raise ValueError(f"its schema_version is not 1 or {SCHEMA_VERSION}")
        _verify(table.get("products"), SHAPE, "products")
        _verify(table.get("distributions", {}), RELEASES, "distributions")
    except (ValueError, RecursionError) as error:
        raise Invalid(
            f"{path} is not a table of advisories: {error}. docs/advisories.md gives the format. If it has no rows of your own, delete it and refresh."
        ) from None
    return table


def load(path: Path) -> dict[str, Any]:
    """Raises Invalid. Callers share the result, so they must not change it."""
    try:
        info = path.stat()
        return _load(path, (info.st_ino, info.st_size, info.st_ctime_ns))
    except OSError as error:
        raise Invalid(
            f"The table of advisories {path} cannot be read: {error.strerror}. Fix gpusec_advisories_file."
        ) from None


def part_of(content: Mapping[str, Any], product: str) -> dict[str, Any]:
    """A site's table may be older than the collection's knowledge of a product."""
    part: dict[str, Any] = content["products"].get(product) or load(SHIPPED)["products"][product]
    return part


def in_force(policy: Mapping[str, Any]) -> Path:
    named = policy.get("gpusec_advisories_file")
    return Path(named) if named else SHIPPED
