"""Storing what was collected from a host, which is not trusted."""

from __future__ import annotations

import base64
import hashlib
import json
import re
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....module_utils._areas.gpusec_incident.collect import MAX_ITEM_BYTES
from ....module_utils._core.files import replace_file
from ..._ansible.response import stem
from ..._evidence import bundle, evidence

SCHEMA_VERSION = 1
MOST_ITEMS = 40
ITEM_NAME = re.compile(r"[a-z][a-z0-9.-]{0,63}")


def _unpacked(name: str, item: Mapping[str, str]) -> bytes:
    if not ITEM_NAME.fullmatch(name) or name == bundle.MANIFEST:
        raise ValueError(f"{name[:80]!r} is not the name of an item")
    content = zlib.decompressobj().decompress(base64.b64decode(item["packed"]), MAX_ITEM_BYTES + 1)
    if len(content) > MAX_ITEM_BYTES:
        raise ValueError(f"{name} is larger than {MAX_ITEM_BYTES >> 20} MiB")
    if hashlib.sha256(content).hexdigest() != item["sha256"]:
        raise ValueError(f"{name} does not have the digest that it had on the host")
    return content


def store(parent: Path, about: Mapping[str, str], answer: Mapping[str, Any]) -> tuple[Path, bytes]:
    """The new folder, and its list of checksums. Raises ValueError, with nothing stored."""
    try:
        if len(answer["items"]) > MOST_ITEMS:
            raise ValueError(f"it has more than {MOST_ITEMS} items")
        files = {name: _unpacked(name, item) for name, item in answer["items"].items()}
        told = {"host_time": answer["host_time"], "boot": answer["boot"], "gaps": dict(answer["gaps"])}
    except (zlib.error, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not of the expected form ({type(error).__name__})") from error
    manifest = {"schema_version": SCHEMA_VERSION, **about, "collected_at": evidence.now(), **told}
    files[bundle.MANIFEST] = json.dumps(manifest, indent=1).encode() + b"\n"
    sums = "".join(
        f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in sorted(files.items())
    ).encode()
    folder = Path(tempfile.mkdtemp(dir=parent, prefix=f"{stem(about['host'])}-"))
    for name, content in {**files, bundle.SUMS: sums}.items():
        replace_file(str(folder / name), content, 0o400)
    return folder, sums
