"""Hashing a file, and replacing one so that a crash leaves the old or the new, never a part."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from typing import IO

from . import selinux


def make_folder(folder: str, mode: int = 0o755) -> None:
    """Like `os.makedirs`, but a hardened umask does not narrow the mode."""
    if not os.path.isdir(folder):
        make_folder(os.path.dirname(folder))
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder)
            os.chmod(folder, mode)
            selinux.label_new(folder)


def sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_file(
    path: str, content: bytes, mode: int, owner: tuple[int, int] | None = None, label_of: str = ""
) -> None:
    """Write `path`, or what it links to. It keeps its SELinux label, or gets that of `label_of`, or else the policy's."""
    path = os.path.realpath(path)
    folder = os.path.dirname(path)
    make_folder(folder)
    is_new = not label_of and not os.path.exists(path)
    descriptor, draft = tempfile.mkstemp(dir=folder, prefix=".gpusec-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if owner:
                os.fchown(descriptor, *owner)
            os.fchmod(descriptor, mode)
            if hasattr(os, "getxattr"):
                with contextlib.suppress(OSError):
                    os.setxattr(descriptor, selinux.LABEL, os.getxattr(label_of or path, selinux.LABEL))
            os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
    if is_new:
        selinux.label_new(path)
    sync_folder(folder)


def digest(file: IO[bytes], copy: IO[bytes] | None = None) -> str:
    """The SHA-256 of the rest of a file of any size, which also goes into `copy`."""
    so_far = hashlib.sha256()
    while piece := file.read(1 << 20):
        so_far.update(piece)
        if copy:
            copy.write(piece)
    return so_far.hexdigest()
