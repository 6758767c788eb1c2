"""A decoy: a hidden file of random bytes. Nothing here reads one."""

from __future__ import annotations

import os
import posixpath
import secrets
import stat

from ..host import Host

# Ours is known by these two, so that all the hosts of one shared folder agree with no record.
SIZE, MODIFIED = 1_048_573, 1_700_000_006
PRESENT, ABSENT, FOREIGN = "present", "absent", "foreign"


def is_decoy(info: os.stat_result) -> bool:
    return stat.S_ISREG(info.st_mode) and (info.st_size, int(info.st_mtime)) == (SIZE, MODIFIED)


def standing(host: Host, path: str) -> str:
    try:
        return PRESENT if is_decoy(os.lstat(host.path(path))) else FOREIGN
    except FileNotFoundError:
        return ABSENT


def plant(host: Host, path: str) -> None:
    """By a link, which replaces nothing. Whoever may enter the folder can read it, so a copy of the folder does not fail."""
    draft = host.path(posixpath.join(posixpath.dirname(path), f".gpusec-{secrets.token_hex(8)}"))
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.write(os.urandom(SIZE))
            file.flush()
            os.fsync(descriptor)
            os.fchmod(descriptor, 0o444)
            os.utime(descriptor, (MODIFIED, MODIFIED))
        os.link(draft, host.path(path), follow_symlinks=False)
    except FileExistsError:
        pass
    finally:
        os.unlink(draft)
