"""The audit rules, and telling the kernel which folders and files they stand for."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from typing import Any

from ..._core import auditd, blocks
from ..._core.host import Host, Unreadable
from ..._core.models import decoys, folders
from ..._core.state import models

FILE = f"{auditd.RULES_FOLDER}/gpusec-models.rules"
# The kernel looks paths up while it holds a lock that logins need too.
AUDITCTL_SECONDS = 5


def for_machine(text: str, machine: str = "") -> str:
    if (machine or os.uname().machine) == "x86_64":
        return text
    return re.sub(r"(?m)^.* arch=b32 .*\n", "", text).replace("-S open,", "-S ")


def _essence(rule: str) -> tuple[str, ...]:
    """What tells our rules apart, however `auditctl -l` words them."""
    return (*re.findall(r"arch=\w+", rule), *re.findall(rf"{models.STATE}/\w+", rule), *re.findall(r"gpusec_\w+", rule))


def missing(listed: list[str], text: str) -> list[str]:
    present = set(map(_essence, listed))
    return [rule for rule in text.splitlines() if rule.startswith("-") and _essence(rule) not in present]


def _targets(host: Host, folder: str, decoy: str, held: contextlib.ExitStack) -> dict[str, int]:
    """By anchor, a descriptor that gives no access to any data."""
    with folders.entered(host, folder) as real:
        found = {models.FOLDERS_ANCHOR: os.open(host.path(real), os.O_PATH)}
        held.callback(os.close, found[models.FOLDERS_ANCHOR])
        path = posixpath.join(real, decoy)
        if decoy and decoys.standing(host, path) == decoys.PRESENT:
            found[models.DECOYS_ANCHOR] = os.open(host.path(path), os.O_PATH | os.O_NOFOLLOW)
            held.callback(os.close, found[models.DECOYS_ANCHOR])
    return found


def identity(host: Host, folder: str, decoy: str) -> list[Any]:
    """Changes when the folder or its decoy is replaced, or something is mounted on or in it."""
    with folders.entered(host, folder) as real:
        infos = [host.stat(path) for path in (real, posixpath.join(real, decoy))]
    below = [each.id for each in blocks.mounts(host) if blocks.is_under(each.point, real)]
    return [below, *(info and (info.st_dev, info.st_ino, decoys.is_decoy(info)) for info in infos)]


def cover(host: Host, folder: str, decoy: str) -> None:
    """Have the rules apply to a folder, to what is mounted in it, and to its decoy."""
    with contextlib.ExitStack() as held:
        for anchor, descriptor in _targets(host, folder, decoy, held).items():
            # A dead server hangs this thread here, and not auditctl, which is given no path on it.
            os.fstatvfs(descriptor)
            argv = ["auditctl", "-q", f"{anchor},/proc/{os.getpid()}/fd/{descriptor}"]
            done = host.run(argv, AUDITCTL_SECONDS)
            if done.status:
                raise Unreadable(f"auditctl could not watch {folder}: {done.complaint}")
