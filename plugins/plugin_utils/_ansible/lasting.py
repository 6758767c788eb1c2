"""Whether what a job of AWX writes to a folder is there for the next job, on whichever node that runs."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...module_utils._core import blocks
from ...module_utils._core.host import NETWORK_FILE_SYSTEMS, Host, Unreadable

# AWX gives each job these variables; ansible-runner, which runs its jobs, sets these in the environment.
JOB_VARIABLES = ("awx_job_id", "tower_job_id")
JOB_FOLDERS = ("AWX_PRIVATE_DATA_DIR", "AWX_ISOLATED_DATA_DIR")
FLEETING = ("overlay", "fuse.fuse-overlayfs", "fuse-overlayfs", "tmpfs", "ramfs")
# From inside a job, a volume that follows the jobs looks like one node's disk, or like a pod's scratch space.
MARKER = ".gpusec-lasting"


def is_in_a_job(task_vars: Mapping[str, Any]) -> bool:
    return any(name in task_vars for name in JOB_VARIABLES) or any(name in os.environ for name in JOB_FOLDERS)


def _why_not_shared(folder: Path, mount: blocks.Mount) -> str | None:
    if mount.type in FLEETING:
        return f"is on {mount.type}"
    # These two lead to the node's own disk.
    if mount.type.startswith(NETWORK_FILE_SYSTEMS) and mount.type not in ("virtiofs", "9p"):
        return None
    if any((each / MARKER).is_file() for each in (folder, *folder.parents) if each.is_relative_to(mount.point)):
        return None
    where = "its own root file system" if mount.point == "/" else f"a local file system ({mount.type})"
    return (
        f"is on {where}, which may be one node's or one job's (if it lasts and every job gets it, create the empty "
        f"file {MARKER} in it, from outside a job)"
    )


def why_fleeting(folder: Path, controller: Host | None = None) -> str | None:
    """A clause that follows the folder's name, or None if it lasts."""
    folder = Path(os.path.realpath(folder))
    if not folder.is_dir():
        return "does not exist"
    job_folders = ["/runner", *filter(None, map(os.environ.get, JOB_FOLDERS))]
    if any(folder.is_relative_to(os.path.realpath(each)) for each in job_folders):
        return "is inside the job's own folder"
    try:
        cause = _why_not_shared(folder, blocks.mount_of(blocks.mounts(controller or Host()), str(folder)))
        tempfile.TemporaryFile(dir=folder).close()
    except Unreadable as error:
        return f"is on storage that cannot be told ({error})"
    except OSError as error:
        return f"cannot be written ({error.strerror})"
    return cause
