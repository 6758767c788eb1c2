"""The folder under a volume. It is empty and immutable, so nothing can be written there while the volume is closed."""

from __future__ import annotations

import os
import re

from ..._core import blocks
from ..._core.enforcement import Enforcement, Refused
from ..._core.files import make_folder
from ..._core.host import Host
from ..._core.text import some
from ..._core.volumes.tools import call

# In a namespace of its own, to reach the folder while the volume stays mounted for everyone else.
UNCOVERED = 'if mountpoint -q "$1"; then umount --lazy --no-mtab "$1" || exit; fi; shift; exec "$@"'


def _underneath(host: Host, folder: str, *argv: str) -> str:
    unshare = ("unshare", "--mount", "--propagation", "private", "sh", "-c", UNCOVERED, "sh")
    return call(host, [*unshare, folder, *argv, folder]).decode(errors="replace")


def vet(host: Host, name: str, folder: str) -> None:
    if host.real_path(folder) != folder:
        raise Refused(f"{folder} leads through a link to {host.real_path(folder)}: use that path")
    if blocks.is_in_service(host, name, folder):
        return
    above = blocks.mount_of(blocks.mounts(host), folder)
    if above.point == folder:
        raise Refused(f"{above.source} is mounted on {folder}: unmount it, or choose another folder")
    if host.exists(folder) and not os.path.isdir(host.path(folder)):
        raise Refused(f"{folder} is not a folder")
    if names := host.names(folder):
        raise Refused(
            f"{folder} holds files ({some(names, 3)}), which a mount would hide. Stop what uses them, move the folder"
            " aside, run again, and copy them in"
        )


def seal(run: Enforcement, folder: str) -> None:
    is_sealed = run.host.exists(folder) and re.match(r"\S*i", _underneath(run.host, folder, "lsattr", "-d"))
    if not is_sealed and run.change(f"make the bare folder {folder} immutable"):
        make_folder(run.host.path(folder))
        _underneath(run.host, folder, "chattr", "+i")
