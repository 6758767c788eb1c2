"""The kernels that need a GPU module, and the modules that they have."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..._core.host import Host, Unreadable
from ..._core.text import kernel_order, pairs
from .evidence import Module


def bootable(host: Host) -> list[str]:
    """The running kernel if it is still in /boot, and last the newest, which the next boot is taken to start."""
    running = host.value("/proc/sys/kernel/osrelease")
    found = [name.removeprefix("vmlinuz-") for name in host.names("/boot") or () if re.match(r"vmlinuz-\d+\.\d", name)]
    newest = max(found, key=lambda release: (kernel_order(release), release == running), default=None)
    return [release for release in dict.fromkeys((running, newest)) if release and release in found]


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
