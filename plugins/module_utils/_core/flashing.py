"""Whether firmware may be being written right now, by this collection or by anybody else."""

from __future__ import annotations

import re

from . import systemd
from .host import Host, Unreadable
from .processes import Process, is_system_account, list_processes
from .state import firmware

# As the kernel cuts their names. Any run counts, since each also has the device open while it only reads.
FLASHERS = re.compile(
    r"nvflash.*|nvfwupd|amdvbflash|amdfwflash|(mst)?flint(_ext)?|(mlx|mst)fwmanager.*|mlxup|mlxburn"
    r"|fwupdtool|fwupdoffline|flashrom|afulnx.*|[Yy]afuflash.*|bnxtnvm|nvmupdate64e"
)
# Programs that write firmware only with one of these arguments.
FLASHING_ARGUMENTS = {
    "fwupdmgr": {"install", "local-install", "update", "upgrade", "downgrade", "reinstall", "activate", "sync"},
    "ipmitool": {"hpm", "fwum"},
    "nvme": {"fw-download", "fw-commit", "fw-activate"},
    "devlink": {"flash"},
    "ethtool": {"-f", "--flash"},
}
# These have a BMC or a daemon do the writing, and so need no root.
CLIENTS = ("nvfwupd", "fwupdmgr")


def _is_flasher(process: Process) -> bool:
    verbs = FLASHING_ARGUMENTS.get(process.name)
    if not (verbs.intersection(process.arguments()) if verbs else FLASHERS.fullmatch(process.name)):
        return False
    return process.name in CLIENTS or is_system_account(process.uid())


def flashes(host: Host, processes: list[Process] | None = None) -> list[str]:
    """Why a flash may be running; empty when none is. No setting overrides it."""
    try:
        return [
            *(f"the firmware update {name} may still be flashing" for name in firmware.in_state(host, "flashing")),
            # The daemon writes on after its client has gone, and holds this lock for as long.
            *("fwupd is flashing firmware" for who in systemd.shutdown_blockers(host) if who == "fwupd"),
            *(
                f"{each.name} ({each.pid}) may be flashing firmware"
                for each in (list_processes(host) if processes is None else processes)
                if _is_flasher(each)
            ),
        ]
    except Unreadable as error:
        return [f"it cannot be told whether firmware is flashing ({error})"]
