"""Unlocking a stack's packages. They stay as they are, with what the driver needs to load."""

from __future__ import annotations

from functools import partial

from ..._core import records
from ..._core.enforcement import Refused
from ..._core.gpu import cdi
from ..._core.packages import locks
from ..._core.packages.installed import database, installed_packages
from ..._core.packages.tools import package_manager
from ..._core.text import matches
from ..._core.undo.originals import FILE
from ..._core.undo.undoing import Role, Undoing
from .locking import KERNEL_LOCKS
from .state import PARTS, unfinished_path

UNLOCK = {"dpkg": "apt-mark unhold", "rpm": "dnf versionlock delete"}


def _undo(vendor: str, undo: Undoing) -> None:
    run, host = undo.run, undo.host
    if host.exists(unfinished_path(vendor)):
        raise Refused(f"A change of the driver was cut off. Run harden with --tags {undo.role} to finish it first.")
    kind, packages = database(host), installed_packages(host)
    locked = locks.locked_names(host, kind, packages)
    record = records.read(host, KERNEL_LOCKS, ["names"], "Delete it, and unlock the kernel")
    released = set(record["names"] if record and vendor == "nvidia" else ())
    ours = released | set(locked) - set(undo.earlier("locks", "packages", locked))
    listing = host.real_path(path) if kind == "rpm" and (path := locks.versionlock_path(host)) else ""
    if listing in undo.names(FILE):
        # By its lines, since the role's may have replaced a pattern of the site's.
        undo.put_file(listing, undo.earlier_file(listing))
    else:
        released = ours
    # The driver stays, and needs what else was set up for it.
    undo.leave(*undo.names(FILE))
    if names := sorted(released & set(locked)):
        with package_manager(run, undo.role) as manager:
            manager.lock([], names)
    patterns = [pattern for part in PARTS[vendor] for pattern in part.patterns]
    if others := [name for name in locked if name not in ours and matches(name, patterns)]:
        undo.stays(
            f"the locks on {', '.join(others)}", f"no record shows that the role set them. `{UNLOCK[kind]}` lifts them"
        )
    if vendor == "nvidia":
        cdi.finish(run)


NVIDIA = Role((KERNEL_LOCKS,), partial(_undo, "nvidia"), may_be_unseen=True)
ROCM = Role((), partial(_undo, "amd"), may_be_unseen=True)
