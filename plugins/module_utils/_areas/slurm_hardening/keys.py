"""The keys by which anyone can act as any user of the cluster. No part of one leaves this file."""

from __future__ import annotations

import posixpath
import re
import stat
from typing import NamedTuple

from ..._core import systemd
from ..._core.enforcement import Enforcement
from ..._core.permissions import READ, Permissions
from ..._core.processes import user_name
from .evidence import Key
from .installation import Installation

LEAST_BYTES, LEAST_CHARACTERS, LEAST_KINDS = 32, 43, 10


class Place(NamedTuple):
    path: str
    # The account of the daemon that needs it.
    account: str
    # The bits that it can do without.
    spare: int
    # Whether it is a bare key, whose strength can be told.
    is_bare: bool = True


def munge(slurm: Installation) -> list[Place]:
    process, host = slurm.daemon("munged"), slurm.host
    command = None if process else systemd.command_on_disk(host, "munge.service")
    words = " ".join(process.arguments() if process else command.expanded if command else ())
    named = re.search(r"--key-file[= ](\S+)", words)
    prefix = posixpath.dirname(posixpath.dirname((process and process.program()) or "/usr/sbin/munged"))
    paths = [named[1]] if named else [f"{prefix}/etc/munge/munge.key", "/etc/munge/munge.key"]
    path = next(filter(host.exists, paths), paths[-1] if process else None)
    return [Place(path, user_name(process.uid()) if process else "munge", 0o077)] if path else []


def slurms_own(slurm: Installation) -> list[Place]:
    """Their groups keep what they have, since a site's portal may issue tokens."""
    options = [*slurm.values("AuthAltParameters")]
    options += [each.get("authaltparameters", "") for each in slurm.lines(slurm.beside("slurmdbd.conf"))]
    bare = [slurm.beside("slurm.key"), f"{slurm.value('StateSaveLocation', '/var/spool')}/jwt_hs256.key"]
    bare += re.findall(r"\bjwt_key=([^,\n]+)", "\n".join(options))
    places = [Place(path, slurm.account, 0o007) for path in dict.fromkeys(bare)]
    places += [Place(slurm.beside(name), slurm.account, 0o007, False) for name in ("slurm.jwks", "slurmdbd.conf")]
    return [each for each in places if slurm.host.exists(each.path)]


def _weakness(key: bytes) -> str | None:
    if len(key) < LEAST_BYTES:
        return f"is shorter than {LEAST_BYTES} bytes"
    if re.match(rb"\$\w{1,2}\$", key):
        return "is the hash of a password"
    if re.fullmatch(rb"[ -~\s]*", key) and len(key.strip()) < LEAST_CHARACTERS:
        return f"is text of under {LEAST_CHARACTERS} characters"
    return "is not random" if len(set(key)) < LEAST_KINDS else None


def describe(permissions: Permissions, place: Place) -> Key:
    host = permissions.host
    info = host.stat(place.path)
    if not info or not stat.S_ISREG(info.st_mode):
        return {"path": place.path, "others": {}, "weakness": "is missing, or is no regular file"}
    able = {**permissions.writers(place.path), **permissions.users(place.path, READ)}
    return {
        "path": place.path,
        "others": {name: how for name, how in able.items() if name != place.account},
        "weakness": _weakness(host.read_bytes(place.path) or b"") if place.is_bare else None,
    }


def close(run: Enforcement, place: Place) -> None:
    info = run.host.stat(place.path)
    if not info or not info.st_mode & place.spare:
        return
    step = f"close {place.path}"
    if user_name(info.st_uid) != place.account and place.account != "root":
        why = f"{place.account} does not own it, and could no longer read it. Run `chown {place.account} {place.path}`"
        run.note("left_out", step, why)
        return
    was_open = Permissions(run.host).users(place.path, READ).keys() - {place.account}
    run.run(["chmod", f"{stat.S_IMODE(info.st_mode) & ~place.spare:04o}", run.host.path(place.path)])
    if was_open:
        run.note("warning", step, "others could read it until now, so replace the secret on every host of the cluster")
