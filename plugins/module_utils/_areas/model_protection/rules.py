"""The audit rules, and telling the kernel which folders and files they stand for."""

from __future__ import annotations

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
AUDITCTL_SECONDS = 10


def for_machine(text: str, machine: str = "") -> str:
    if (machine or os.uname().machine) == "x86_64":
        return text
    return re.sub(r"(?m)^.* arch=b32 .*\n", "", text).replace("-S open,", "-S ")


def _essence(rule: str) -> tuple[str, ...]:
    """What tells our rules apart, however `auditctl -l` words them."""
    return tuple(sorted(re.findall(rf"arch=\w+|{models.STATE}/\w+|gpusec_\w+", rule)))


def missing(listed: list[str], text: str) -> list[str]:
    present = set(map(_essence, listed))
    return [rule for rule in text.splitlines() if rule.startswith(("-w", "-A")) and _essence(rule) not in present]


def equivalents(host: Host, folder: str, decoy: str) -> list[str]:
    """For the rules file. A path on a server stays out, since a dead one would hang the load."""
    real = folders.located(host, folder)
    if folders.is_remote(blocks.mount_of(blocks.mounts(host), real)) or re.search(r"[\s,]", real):
        return []
    pairs = [(models.FOLDERS_ANCHOR, real), (models.DECOYS_ANCHOR, posixpath.join(real, decoy))]
    has_decoy = bool(decoy) and decoys.standing(host, pairs[1][1]) == decoys.PRESENT
    return [f"-q {anchor},{path}" for anchor, path in pairs[: 1 + has_decoy]]


def identity(host: Host, folder: str, decoy: str) -> list[Any]:
    """Changes when the folder or its decoy is replaced, or something is mounted on or in it."""
    with folders.entered(host, folder) as real:
        infos = [host.stat(path) for path in (real, posixpath.join(real, decoy))]
    below = [each.id for each in blocks.mounts(host) if blocks.is_under(each.point, real)]
    return [below, *(info and (info.st_dev, info.st_ino, decoys.is_decoy(info)) for info in infos)]


def cover(host: Host, folder: str, decoy: str) -> None:
    """Have the rules apply to a folder, to what is mounted in it, and to its decoy."""
    if auditd.kernel_status(host)["enabled"] == auditd.IMMUTABLE:
        return
    with folders.entered(host, folder) as real:
        # A dead server hangs this thread here, and not auditctl.
        os.statvfs(host.path(real))
        has_decoy = decoy and decoys.standing(host, posixpath.join(real, decoy)) == decoys.PRESENT
    as_owner = []
    if owner := folders.acting_owner(host, real):
        powers = "+audit_control,+dac_read_search"
        as_owner = ["setpriv", f"--reuid={owner[0]}", f"--regid={owner[1]}", "--clear-groups"]
        as_owner += [f"--inh-caps={powers}", f"--ambient-caps={powers}"]
    # From within, since auditctl takes no path with a comma.
    within = [*as_owner, "env", f"--chdir={host.path(real)}", host.which("auditctl") or "auditctl"]
    for pair in (f"{models.FOLDERS_ANCHOR},.", *[f"{models.DECOYS_ANCHOR},{decoy}"] * bool(has_decoy)):
        done = host.run([*within, "-q", pair], AUDITCTL_SECONDS, "auditctl")
        if done.status:
            raise Unreadable(f"auditctl could not watch {folder}: {done.complaint}")
