"""The host's package manager, and installing the programs that a role needs."""

from __future__ import annotations

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from ..enforcement import Enforcement
from .apt import Apt
from .dnf import Dnf
from .installed import database, installed_packages
from .manager import Manager, alternatives

CACHE = "/var/cache/gpusec"
LOCK = "/run/gpusec-packages.lock"


@contextlib.contextmanager
def package_manager(run: Enforcement, name: str) -> Iterator[Manager]:
    """apt or dnf, with the cache of that name. A dry run gets one that does not last."""
    kind = Apt if database(run.host) == "dpkg" else Dnf
    # apt's unprivileged downloader has to enter the folder, and read the keys.
    os.umask(0o022)
    if run.check_mode:
        with tempfile.TemporaryDirectory(prefix="gpusec-", dir="/var/tmp") as folder:
            os.chmod(folder, 0o711)
            yield kind(run, f"{folder}/{name}")
        return
    # A run that lost its controller goes on, and the next must wait for it.
    with os.fdopen(os.open(run.host.path(LOCK), os.O_CREAT | os.O_WRONLY, 0o600), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield kind(run, run.host.path(f"{CACHE}/{name}"))


def install(run: Enforcement, settings: Mapping[str, Any]) -> None:
    names = [name for wanted in settings["packages"] for each in wanted["names"] for name in alternatives(each)]
    with package_manager(run, "tools") as manager:
        present = {each.name for each in installed_packages(run.host, names) if each.state == "installed"}
        for with_recommends in (False, True):
            alike = (each["names"] for each in settings["packages"] if each["with_recommends"] == with_recommends)
            if missing := [name for listed in alike for name in listed if present.isdisjoint(alternatives(name))]:
                manager.add_tool(*missing, with_recommends=with_recommends)
