"""Evidence on enroot and Apptainer, which users run as themselves. Their files are read as each reads them."""

from __future__ import annotations

import os
import posixpath
import re
import stat

from ..._core.host import Host, Unreadable
from ..._core.observe import Probes
from ..._core.permissions import Permissions
from .evidence import Apptainer, Apptainers, Enroots

ENROOT_KEPT = re.compile(r"ENROOT_(ALLOW_(HTTP|SUPERUSER)|(RUNTIME|CACHE|DATA)_PATH)")
APPTAINER_KEPT = re.compile(r"allow (setuid|setuid-mount \w+|container (extfs|squashfs))")
# Apptainer installs itself under the older name too.
APPTAINERS = ("apptainer", "singularity")


def _prefix(host: Host, program: str) -> str | None:
    found = host.which(program)
    real = found and host.real_path("/" + os.path.relpath(found, host.root))
    return (
        posixpath.dirname(posixpath.dirname(real)).rstrip("/") if real and posixpath.basename(real) == program else None
    )


def _config(host: Host, prefix: str, program: str) -> str:
    places = [f"{top}/etc/{program}/{program}.conf" for top in (prefix, "")]
    if not (path := next(filter(host.exists, places), None)):
        raise Unreadable(f"{program} is installed, and {places[-1]} is missing")
    return path


def _inside(host: Host, folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in host.names(folder) or ()]


def _writable(host: Host, path: str) -> dict[str, list[str]]:
    paths = _inside(host, posixpath.dirname(path))
    paths += [each for folder in paths if folder.endswith(".d") for each in _inside(host, folder)]
    return {each: list(who) for each, who in Permissions(host).writable([posixpath.dirname(path), *paths])}


def enroot(host: Host, _settings: object) -> Enroots:
    if (prefix := _prefix(host, "enroot")) is None:
        return {"installed": []}
    path, settings = _config(host, prefix, "enroot"), dict[str, str]()
    for file in [path, *(each for each in _inside(host, f"{path}.d") if each.endswith(".conf"))]:
        # It drops a last line that has no newline, and keeps the first value that it meets.
        for name, value in re.findall(r"(?m)^[ \t]*(\w+)[ \t=]+(.*)\n", host.read(file) or ""):
            if ENROOT_KEPT.fullmatch(name) and (value := re.sub(r"(^|\s+)#.*", "", value).strip().strip("\"'")):
                settings.setdefault(name, value[:200])
    return {"installed": [{"file": path, "settings": settings, "writable": _writable(host, path)}]}


def _apptainer(host: Host, prefix: str, program: str) -> Apptainer:
    path = _config(host, prefix, program)
    # Of several values, the first counts.
    given = dict(reversed(re.findall(r"(?m)^\s*([A-Za-z _-]+?)[ \t]*=[ \t]*(\S.*?)\s*$", host.read(path) or "")))
    starters = (
        host.stat(f"{prefix}/{folder}/{program}/bin/starter-suid")
        for folder in ("libexec", "lib", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu")
    )
    signatures = host.read(f"{posixpath.dirname(path)}/ecl.toml") or ""
    closers = ("/proc/sys/user/max_user_namespaces", "/proc/sys/kernel/unprivileged_userns_clone")
    return {
        "file": path,
        "has_setuid_starter": any(info and info.st_mode & stat.S_ISUID for info in starters),
        "settings": {name: value[:20] for name, value in given.items() if APPTAINER_KEPT.fullmatch(name)},
        "is_limited": any(name.startswith("limit container") for name in given)
        or bool(re.search(r"(?m)^\s*activated\s*=\s*true", signatures)),
        "has_user_namespaces": "0" not in map(host.value, closers),
        "writable": _writable(host, path),
    }


def apptainer(host: Host, _settings: object) -> Apptainers:
    return {
        "installed": [
            _apptainer(host, prefix, program)
            for program in APPTAINERS
            if (prefix := _prefix(host, program)) is not None
        ]
    }


PROBES: Probes = {"enroot": enroot, "apptainer": apptainer}
