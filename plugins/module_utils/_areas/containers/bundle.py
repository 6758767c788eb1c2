"""What a container's runtime says of it: its OCI bundle, which the process that watches over it leads to."""

from __future__ import annotations

import json
import os
import posixpath
import stat
from typing import Any, NamedTuple

from ..._core.host import Host, Unreadable
from ..._core.processes import Process
from .discovery import SHIM, Found


class Bundle(NamedTuple):
    spec: dict[str, Any]
    name: str
    # The OCI runtime, or what stands in its place.
    runtime: str
    is_roots: bool


def flag(process: Process, *names: str) -> str:
    words = process.arguments()
    return next((value for name, value in zip(words, words[1:]) if name in names), "")


def _read(host: Host, path: str, owner: int | None) -> str:
    """A user chooses the path of a rootless bundle, so only that user's plain file is opened."""
    try:
        handle = os.open(host.path(path), os.O_PATH)
    except OSError:
        return ""
    try:
        info = os.fstat(handle)
        if not stat.S_ISREG(info.st_mode) or not info.st_size or owner not in (0, info.st_uid):
            return ""
        return Host().read(f"/proc/self/fd/{handle}") or ""
    finally:
        os.close(handle)


def of(host: Host, found: Found) -> Bundle | None:
    parent = found.parent
    if not parent or parent.name not in (SHIM, "conmon", "runc", "crun"):
        return None
    owner, folder = parent.uid(), f"/proc/{parent.pid}/cwd"
    if parent.name == SHIM:
        # One shim serves a whole pod, from the folder of its first container.
        name = found.id or posixpath.basename(host.link(folder) or "")
        if found.id and host.exists(f"{folder}/../{name}"):
            folder += f"/../{name}"
        elif _read(host, f"{folder}/init.pid", owner).strip() != str(found.members[0].pid):
            return None
        name, runtime = name[:12] if found.id else name, _read(host, f"{folder}/runtime", owner) or parent.program()
    else:
        given = flag(parent, "-b", "--bundle")
        folder = f"/proc/{parent.pid}/root{given}" if given.startswith("/") else f"{folder}/{given}"
        name, runtime = flag(parent, "-n", "--name"), flag(parent, "-r", "--runtime")
    try:
        spec = json.loads(_read(host, f"{folder}/config.json", owner))
    except (ValueError, RecursionError, Unreadable):
        return None
    return Bundle(spec, name, runtime or "", owner == 0) if isinstance(spec, dict) else None
