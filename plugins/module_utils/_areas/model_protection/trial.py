"""Trying the audit rules: files are opened in a way that gives no data and raises no alert, and looked for in the log."""

from __future__ import annotations

import functools
import os
import posixpath
import stat
from typing import Any

from ..._core import blocks
from ..._core.clock import wait_until
from ..._core.host import Host, Unreadable
from ..._core.models import decoys, folders
from ..._core.parallel import side_by_side
from .evidence import Trial
from .opens import Events, Log


def _samples(host: Host, real: str) -> dict[str, int]:
    """A file of each file system in the folder, with its inode."""
    points = {each.point for each in blocks.mounts(host) if blocks.is_under(each.point, real)}
    found = {}
    for top in sorted({real, *points}):
        walk = folders.Walk(host, top, host.timeout / 4)
        entries = walk.entries(skips=points.__contains__)
        for path, info in (each for each in entries if stat.S_ISREG(each[1].st_mode)):
            if not decoys.is_decoy(info):
                found[path] = info.st_ino
                break
        else:
            if walk.gaps:
                raise Unreadable(walk.gaps[0])
    return found


def _try(host: Host, folder: str, decoy: str) -> Trial:
    with folders.entered(host, folder) as real:
        samples, path = _samples(host, real), posixpath.join(real, decoy)
        standing = decoys.standing(host, path) if decoy else decoys.ABSENT
        left = {(inode, False): sample for sample, inode in samples.items()}
        if standing == decoys.PRESENT:
            left[os.lstat(host.path(path)).st_ino, True] = path
    log, events = Log(host), Events()

    def are_recorded() -> bool:
        for seen in filter(None, map(events.read, log.lines())):
            if seen.pid == os.getpid():
                left.pop((seen.inode, seen.is_decoy), None)
        # Each time, since the watcher may be telling the kernel of the folder just now.
        with folders.entered(host, folder):
            for each in left.values():
                os.close(os.open(host.path(each), os.O_PATH | os.O_NOFOLLOW))
        return not left

    wait_until(are_recorded, host.timeout / 4, 0.5)
    return {
        "tried": len(samples),
        "unrecorded": sorted(each for (_inode, is_decoy), each in left.items() if not is_decoy),
        "decoy": standing,
        "is_decoy_recorded": standing == decoys.PRESENT and path not in left.values(),
    }


def try_all(host: Host, plan: dict[str, Any]) -> dict[str, Trial]:
    """It ends well within the host's time limit, which is the audit's for one tool."""
    trials = {folder: functools.partial(_try, host, folder, plan["decoy"]) for folder in plan["folders"]}
    return side_by_side(trials, host.timeout * 0.6)
