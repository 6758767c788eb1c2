"""Where a core dump goes, and who can read those that are there. A job's dump holds its weights and its data."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator

from ..._core import permissions
from ..._core.host import Host, Unreadable
from ..._core.systemd import drop_ins
from ..._core.text import matches
from .evidence import Dumps
from .sysctls import path_of

PATTERN = "kernel.core_pattern"
DISCARD = "|/bin/false"
SYSTEMD = "systemd-coredump"
# They copy a dump into a report that is made to be shared and uploaded. Each has a unit that installs it again at boot.
REPORTERS = {"apport": "apport.service", "abrt-hook-ccpp": "abrt-ccpp.service"}
SETTINGS_FOLDERS = [f"{top}/systemd" for top in ("/etc", "/run", "/usr/local/lib", "/usr/lib")]
FOLDERS = ("/var/crash", "/var/lib/systemd/coredump", "/var/lib/apport/coredump", "/var/spool/abrt")
NAMES = ("core*", "*.crash", "vmcore", "vmcore.flat", "dump.*", "gpucore*", "*.nvcudmp")
MOST_FILES = 20_000
GPU_DUMPS_ON = re.compile(r"(?m)^[^#\n]*\bCUDA_ENABLE_(COREDUMP_ON_EXCEPTION|USER_TRIGGERED_COREDUMP)=[\"']?1")


def handler(host: Host) -> str | None:
    """Without its arguments, which are the site's."""
    pattern = host.read(path_of(PATTERN))
    if pattern is None:
        raise Unreadable(f"{path_of(PATTERN)} is not visible")
    piped = re.match(r"\|\s*(\S*)|(@)", pattern)
    return piped and (os.path.basename(piped[1]) if piped[1] is not None else "a socket")


def storage(host: Host, without: str = "") -> str:
    main = [path for folder in SETTINGS_FOLDERS if host.exists(path := f"{folder}/coredump.conf")][:1]
    paths = [*main, *drop_ins(host, [f"{folder}/coredump.conf.d" for folder in SETTINGS_FOLDERS])]
    text = "\n".join(host.read(path) or "" for path in paths if path != without)
    return str(["external", *re.findall(r"(?m)^[ \t]*Storage[ \t]*=[ \t]*(\w+)", text)][-1])


def opening(info: os.stat_result, bit: int = stat.S_IROTH) -> int:
    """The bits that let others than the owner and root in. systemd gives a dump to root's group, with its owner on the access list."""
    return info.st_mode & (bit | (bit << 3 if info.st_gid != permissions.ROOT else 0))


def _files(host: Host, folder: str, depth: int) -> Iterator[tuple[str, os.stat_result]]:
    for name in host.names(folder) or ():
        try:
            info = os.lstat(host.path(f"{folder}/{name}"))
        except FileNotFoundError:
            continue
        yield f"{folder}/{name}", info
        if depth and stat.S_ISDIR(info.st_mode) and opening(info, stat.S_IXOTH):
            yield from _files(host, f"{folder}/{name}", depth - 1)


def exposed(host: Host) -> list[str]:
    found = []
    reachable = [folder for folder in FOLDERS if (info := host.stat(folder)) and opening(info, stat.S_IXOTH)]
    for count, (path, info) in enumerate(each for folder in reachable for each in _files(host, folder, 1)):
        if count > MOST_FILES:
            raise Unreadable(f"{os.path.dirname(path)} and the other folders for dumps hold over {MOST_FILES} files")
        if stat.S_ISREG(info.st_mode) and opening(info) and matches(os.path.basename(path), NAMES):
            found.append(path)
    return found


def _gpu_dumps(host: Host) -> list[str]:
    scripts = [f"/etc/profile.d/{name}" for name in host.names("/etc/profile.d") or () if name.endswith(".sh")]
    texts = {path: host.read(path) or "" for path in ("/etc/environment", "/etc/profile", *scripts)}
    is_spared = any(re.search(r"(?m)^[^#\n]*\bskip_global_memory\b", text) for text in texts.values())
    return [path for path, text in texts.items() if GPU_DUMPS_ON.search(text) and not is_spared]


def observe(host: Host) -> Dumps:
    return {
        "handler": handler(host),
        "storage": storage(host),
        "exposed": exposed(host)[:100],
        "gpu_dumps": _gpu_dumps(host),
    }
