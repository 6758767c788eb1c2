"""The one report folder that all the forks of a play share."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import json
import os
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ansible import constants

from .policy.values import Invalid

DEFAULT_PARENT = "gpusec-reports"


class Run(NamedTuple):
    id: str
    folder: Path


def shared_by_forks(name: str) -> Path:
    """A place in the folder that Ansible makes for one ansible-playbook process, and removes at the end."""
    return Path(constants.DEFAULT_LOCAL_TMP) / name  # type: ignore[attr-defined]


def _new_dated_folder() -> Path:
    parent = Path.cwd() / DEFAULT_PARENT
    parent.mkdir(exist_ok=True)
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    for suffix in itertools.chain([""], (f"-{number}" for number in itertools.count(2))):
        with contextlib.suppress(FileExistsError):
            (parent / f"{stamp}{suffix}").mkdir(mode=0o700)
            break
    return parent / f"{stamp}{suffix}"


def _start(requested: str) -> dict[str, str]:
    try:
        folder = Path(requested).expanduser().absolute() if requested else _new_dated_folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "evidence").mkdir(exist_ok=True)
    except OSError as error:
        raise Invalid(
            f"The report folder {error.filename} cannot be made: {error.strerror}. Set gpusec_report_dir to a writable place."
        ) from error
    if not os.access(folder, os.W_OK) or not os.access(folder / "evidence", os.W_OK):
        raise Invalid(f"The report folder {folder} is not writable. Set gpusec_report_dir to a writable place.")
    return {"id": str(uuid.uuid4()), "folder": str(folder), "requested": requested}


def join(marker: Path, requested: str) -> Run:
    """The first fork to get here makes the folder and names it in `marker`; the others read that."""
    with open(marker, "a+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        run = json.loads(file.read() or "null")
        if not run:
            run = _start(requested)
            json.dump(run, file)
    if run["requested"] != requested:
        raise Invalid("gpusec_report_dir differs between hosts. Give it one value for the whole run.")
    return Run(run["id"], Path(run["folder"]))


@contextlib.contextmanager
def writing(path: Path, mode: int = 0o640) -> Iterator[BinaryIO]:
    """A file too large to hold in memory. It takes its name only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".gpusec-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
