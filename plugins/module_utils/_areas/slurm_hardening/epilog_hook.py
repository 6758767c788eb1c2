"""Having Slurm run our epilog beside the site's, with no change to slurm.conf."""

from __future__ import annotations

import os
import posixpath
from fnmatch import fnmatchcase

from ..._core import blocks
from ..._core.enforcement import Enforcement
from ..._core.host import NETWORK_FILE_SYSTEMS
from .installation import Installation

PROGRAM = "/usr/local/sbin/gpusec-slurm-epilog"
FOLDER = "/etc/slurm/epilog.d"
# Slurm runs a folder from z to 0 and stops at a failure. So ours comes last, and keeps none of the site's from running.
NAMES = ("00-gpusec-gpus", "00-gpusec-gpus.sh")
LINE = f"Epilog={FOLDER}/*"


def is_run(slurm: Installation) -> bool:
    """Whether slurm.conf leads to it."""
    paths = (path for pattern in slurm.values("Epilog") for path in slurm.matches(pattern))
    return slurm.host.exists(PROGRAM) and PROGRAM in map(slurm.host.real_path, paths)


def advice(slurm: Installation) -> str:
    """What the site has to do, if a link of ours is not enough."""
    if _places(slurm):
        return ""
    own = [each for each in slurm.values("Epilog") if not each.startswith(f"{FOLDER}/")]
    return f"link {' and '.join(own)} into {FOLDER} on every node, and " * bool(own) + f"set `{LINE}` in slurm.conf"


def _places(slurm: Installation) -> list[str]:
    """Where a link of ours would be run. On a shared folder, nodes that lack the program would run it too, and be drained."""
    found = []
    for pattern in (each for each in slurm.values("Epilog") if each.startswith("/") and "*" in each):
        folder, names = posixpath.split(pattern)
        if os.path.isdir(slurm.host.path(folder)):
            mount = blocks.mount_of(blocks.mounts(slurm.host), slurm.host.real_path(folder))
            is_own = not mount.type.startswith(NETWORK_FILE_SYSTEMS)
            found += [f"{folder}/{name}" for name in NAMES if is_own and fnmatchcase(name, names)]
    return found


def link(run: Enforcement, slurm: Installation) -> None:
    places = _places(slurm)
    if PROGRAM in slurm.values("Epilog"):
        return
    run.link(places[0] if places else f"{FOLDER}/{NAMES[0]}", PROGRAM)
    if not places:
        why = f"Slurm does not run it yet. Once every node has it, {advice(slurm)}"
        run.note("left_out", "end the GPU processes that a job leaves", why)


def unlink(run: Enforcement, slurm: Installation, kind_of_note: str = "left_out") -> bool:
    """Say whether the program may go. Slurm drains a node on which a pattern finds nothing."""
    matches = (slurm.matches(pattern) for pattern in slurm.values("Epilog"))
    if any(paths and all(slurm.host.real_path(each) == PROGRAM for each in paths) for paths in matches):
        run.note(
            kind_of_note,
            "remove the epilog",
            "Slurm would drain the node without it. Take its Epilog line out of slurm.conf first",
        )
        return False
    for path in [*_places(slurm), f"{FOLDER}/{NAMES[0]}"]:
        run.remove(path)
    return True
