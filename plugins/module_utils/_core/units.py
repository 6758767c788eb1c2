"""Units of the collection's own. A new one starts with no daemon-reload, so they can be added on a busy host."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Sequence
from typing import Any

from .enforcement import Enforcement
from .systemd import boot_link
from .text import pairs

FOLDER = "/etc/systemd/system"
HEADER = "# Written by gpusec.hardening. Changes here are overwritten.\n"
# What neither a forwarder nor an exporter needs.
SANDBOX = """\
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=read-only
ProtectControlGroups=yes
ProtectKernelModules=yes
RestrictNamespaces=yes
LockPersonality=yes
"""


def install(run: Enforcement, unit: str, checks: Sequence[str], at_boot: bool = True, **on_host: object) -> bool:
    """Write a unit that the role's task lists. Say whether systemd has now read a changed one again."""
    was_there = run.host.exists(f"{FOLDER}/{unit}")
    run.put(f"{FOLDER}/{unit}", **on_host)
    return _load(run, unit, checks, at_boot, was_there)


def install_old(run: Enforcement, unit: str, text: str, checks: Sequence[str], at_boot: bool = True) -> bool:
    """Say whether systemd has now read a changed unit again."""
    was_there = run.host.exists(f"{FOLDER}/{unit}")
    run.write(f"{FOLDER}/{unit}", HEADER + text, 0o644)
    return _load(run, unit, checks, at_boot, was_there)


def _load(run: Enforcement, unit: str, checks: Sequence[str], at_boot: bool, was_there: bool) -> bool:
    if at_boot:
        run.link(boot_link(unit), f"../{unit}")
    if run.check_mode and not was_there:
        return False
    shown = pairs(run.host.output(["systemctl", "show", "--property=NeedDaemonReload,LoadState", unit]), "=")
    is_stale = shown["NeedDaemonReload"] == "yes" or shown["LoadState"] != "loaded"
    if is_stale and run.may_reload_systemd(f"load the changed {unit}", checks):
        run.run(["systemctl", "daemon-reload"])
        return True
    return False


def uninstall(run: Enforcement, units: Iterable[str], folders: Iterable[str]) -> None:
    for unit in units:
        if run.host.exists(f"{FOLDER}/{unit}"):
            run.run(["systemctl", "stop", unit])
        run.remove(boot_link(unit))
        run.remove(f"{FOLDER}/{unit}")
    for folder in folders:
        if os.path.isdir(run.host.path(folder)) and run.change(f"remove {folder}"):
            shutil.rmtree(run.host.path(folder))


def ask_for_packages(run: Enforcement, role: str, packages: list[str], checks: Sequence[str]) -> dict[str, Any]:
    """A module's result while packages are missing: `install` names those that the role may now install."""
    step = f"install {', '.join(packages)}"
    go = run.may_reload_systemd(step, checks) and run.change(step)
    run.record_deferred(role)
    return {"install": packages if go else []}
