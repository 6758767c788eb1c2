"""Units of the collection's own. A new one starts with no daemon-reload, so they can be added on a busy host."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Sequence

from .enforcement import Enforcement
from .systemd import boot_link, is_running
from .text import pairs

FOLDER = "/etc/systemd/system"


def install(run: Enforcement, unit: str, checks: Sequence[str], at_boot: bool = True, **on_host: object) -> bool:
    """Write a unit that the role's task lists. Say whether systemd has now read a changed one again."""
    was_there = run.host.exists(f"{FOLDER}/{unit}")
    run.put(f"{FOLDER}/{unit}", **on_host)
    if at_boot:
        run.link(boot_link(unit), f"../{unit}")
    if (run.check_mode and not was_there) or not is_running(run.host):
        return False
    shown = pairs(run.host.output(["systemctl", "show", "--property=NeedDaemonReload,LoadState", unit]), "=")
    is_stale = shown["NeedDaemonReload"] == "yes" or shown["LoadState"] != "loaded"
    if is_stale and run.may_reload_systemd(f"load the changed {unit}", checks):
        run.run(["systemctl", "daemon-reload"])
        return True
    return False


def uninstall(run: Enforcement, units: Iterable[str], folders: Iterable[str]) -> None:
    for unit in units:
        if is_running(run.host) and run.host.exists(f"{FOLDER}/{unit}"):
            run.run(["systemctl", "stop", unit])
        run.remove(boot_link(unit))
        run.remove(f"{FOLDER}/{unit}")
    for folder in folders:
        if os.path.isdir(run.host.path(folder)) and run.change(f"remove {folder}"):
            shutil.rmtree(run.host.path(folder))
