"""The GPU module that a kernel has."""

from __future__ import annotations

from collections.abc import Sequence

from ..._core.host import Host, Unreadable
from ..._core.text import pairs
from .evidence import Module


def built_module(host: Host, kernel: str, names: Sequence[str]) -> Module | None:
    """The module that this kernel would load."""
    for name in names:
        done = host.run(["modinfo", "-k", kernel, name])
        if done.status == 0:
            fields = pairs(done.stdout)
            return {"version": fields.get("version"), "is_signed": bool(fields.get("sig_id"))}
        if "Permission denied" in done.stderr:
            raise Unreadable(f"modinfo cannot read the modules of {kernel}: {done.complaint}")
    return None
