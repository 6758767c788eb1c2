"""The members that a role gave to a group, or took from it."""

from __future__ import annotations

import grp

from ..access import accounts
from ..access.offboarded import Offboarded
from ..gpu import nvidia
from ..host import attempt
from ..modprobe import configured_options
from . import originals
from .undoing import Undoing

MEMBERS, MADE_GROUP = "members", "made group"


def _driver_still_asks_for(undo: Undoing, group: str) -> bool:
    """With an option of ours, which it keeps until it is loaded again."""
    option = configured_options(undo.host, nvidia.MODULE_NAMES).get("NVreg_DeviceFileGID")
    gid = attempt(nvidia.parameters, undo.host).get("DeviceFileGID")
    return bool(gid) and (not option or originals.is_own(option["source"])) and gid == grp.getgrnam(group).gr_gid


def to_give_back(undo: Undoing) -> dict[str, tuple[list[str], list[str]]]:
    """By group, its members now and those to give it. A group that the role made keeps its own, as it may own files."""
    present, gone, found = accounts.local_groups(undo.host), Offboarded.read(undo.host).people, {}
    for group in (each for each in undo.names(MEMBERS) if each in present and each not in undo.names(MADE_GROUP)):
        now = present[group]
        earlier = undo.earlier(MEMBERS, group, now)
        wanted = [name for name in earlier if name in now or (name not in gone and accounts.find(undo.host, name))]
        if set(wanted) != set(now):
            found[group] = now, wanted
    return found


def due(undo: Undoing) -> dict[str, tuple[list[str], list[str]]]:
    """Those of `to_give_back` that need not wait."""
    found = {}
    for group, (now, wanted) in to_give_back(undo).items():
        step = f"give {group} its earlier members"
        if _driver_still_asks_for(undo, group):
            undo.run.defer(step, "until the next reboot, NVIDIA's driver opens the GPUs to that group alone")
        # A job's next step would start without the group.
        elif set(now) <= set(wanted) or undo.run.may_disrupt(step):
            found[group] = now, wanted
    return found
