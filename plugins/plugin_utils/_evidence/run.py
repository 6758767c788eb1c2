"""The one report folder that all the forks of a play share."""

from __future__ import annotations

import contextlib
import fcntl
import grp
import itertools
import json
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ...module_utils._core.files import sync_folder
from .._core.errors import Invalid

DEFAULT_PARENT = "gpusec-reports"
PRIVATE = 0o600


class Run(NamedTuple):
    id: str
    folder: Path
    # gpusec_report_group. With none, only the owner reads what the run writes.
    group: str = ""

    def share(self, paths: Iterable[Path]) -> None:
        """Let the group read these files of the folder."""
        for inside in {each for path in paths for each in (path, *path.parents) if self.folder in each.parents}:
            share(inside, self.group)

    def write(self, name: str, content: bytes, mode: int = PRIVATE) -> Path:
        with writing(self.folder / name, mode) as file:
            file.write(content)
        self.share([self.folder / name])
        return self.folder / name


def share(path: Path, group: str) -> None:
    if group:
        shutil.chown(path, group=group)
        path.chmod(path.stat().st_mode | (0o050 if path.is_dir() else 0o040))


def _refuse_foreign(group: str) -> None:
    with contextlib.suppress(KeyError):
        if not group or grp.getgrnam(group).gr_gid in (os.getegid(), *os.getgroups()) or not os.geteuid():
            return
    raise Invalid(f"gpusec_report_group is {group!r}, and this account is in no such group on the controller.")


def _new_dated_folder() -> Path:
    parent = Path.cwd() / DEFAULT_PARENT
    parent.mkdir(exist_ok=True)
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    for suffix in itertools.chain([""], (f"-{number}" for number in itertools.count(2))):
        with contextlib.suppress(FileExistsError):
            (parent / f"{stamp}{suffix}").mkdir(mode=0o700)
            break
    return parent / f"{stamp}{suffix}"


def _start(requested: str, group: str) -> dict[str, str]:
    _refuse_foreign(group)
    try:
        # A folder that is the site's keeps its own group and mode.
        is_new = not (requested and Path(requested).expanduser().exists())
        folder = Path(requested).expanduser().absolute() if requested else _new_dated_folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "evidence").mkdir(mode=0o700, exist_ok=True)
        share(folder, group if is_new else "")
    except OSError as error:
        raise Invalid(
            f"The report folder {error.filename} cannot be made: {error.strerror}. Set gpusec_report_dir to a writable place."
        ) from error
    if not os.access(folder, os.W_OK) or not os.access(folder / "evidence", os.W_OK):
        raise Invalid(f"The report folder {folder} is not writable. Set gpusec_report_dir to a writable place.")
    return {"id": str(uuid.uuid4()), "folder": str(folder), "requested": requested, "group": group}


def join(marker: Path, requested: str, group: str) -> Run:
    """The first fork to get here makes the folder and names it in `marker`; the others read that."""
    with open(marker, "a+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        run = json.loads(file.read() or "null")
        if not run:
            run = _start(requested, group)
            json.dump(run, file)
    if (run["requested"], run["group"]) != (requested, group):
        raise Invalid(
            "gpusec_report_dir or gpusec_report_group differs between hosts. Give each one value for the run."
        )
    return Run(run["id"], Path(run["folder"]), group)


@contextlib.contextmanager
def writing(path: Path, mode: int = PRIVATE, is_copy: bool = False) -> Iterator[BinaryIO]:
    """A file of the controller's, of any size. It takes its name only once it is whole. A copy does not wait for the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".gpusec-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fchmod(descriptor, mode)
            if not is_copy:
                os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
    if not is_copy:
        sync_folder(str(path.parent))
