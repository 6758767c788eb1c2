"""Installing the programs that a role needs."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Mapping
from typing import Any

from ..enforcement import Enforcement
from .apt import Apt
from .dnf import Dnf
from .installed import database, installed_packages

FOLDER = "/var/cache/gpusec/tools"
LOCK = "/run/gpusec-tools.lock"


def install(run: Enforcement, settings: Mapping[str, Any]) -> None:
    for wanted in settings["packages"]:
        present = {each.name for each in installed_packages(run.host, wanted["names"]) if each.state == "installed"}
        missing = [name for name in wanted["names"] if name not in present]
        if missing and run.change(f"install {', '.join(missing)}"):
            # apt's unprivileged downloader has to enter the folder.
            os.umask(0o022)
            with os.fdopen(os.open(run.host.path(LOCK), os.O_CREAT | os.O_WRONLY, 0o600), "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                manager = (Apt if database(run.host) == "dpkg" else Dnf)(run, FOLDER)
                manager.add_tool(*missing, with_recommends=wanted["with_recommends"])
