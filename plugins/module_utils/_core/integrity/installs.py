"""Which of the changes during an install are the install's.

That can take an hour, so being made meanwhile is not enough. A file must be what one of the install's packages shipped,
or be of a kind that their scripts are known to make.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import re
import stat
import tempfile
import time
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from ..host import Host, Unreadable
from ..packages.installed import database as package_database
from ..processes import FIRST_USER_ID, list_processes
from . import database, ownership, paths
from .database import ABSENT, Database
from .scope import ACCOUNT_FILES, Scope, real_place

MANAGERS = ("apt-get", "apt", "aptitude", "dpkg", "dnf", "dnf5", "yum", "rpm", "dkms")
# Of an install whose end was not recorded, how long after its last package the scripts are taken to have run.
SCRIPT_SECONDS = 120
# File times come from a coarser clock than time.time().
CLOCK_SLACK = 1
# What a package's scripts write, by that package's name.
GENERATED = {
    "/etc/audit/*": "audit*",
    "/etc/pam.d/common-*": "libpam-*",
    "/etc/nvidia-container-runtime/config.toml": "nvidia-container-toolkit*",
    "/etc/cdi/nvidia*": "nvidia-container-toolkit*",
    "/etc/modprobe.d/*nvidia*": "*nvidia*",
    "/etc/modprobe.d/*amdgpu*": "amdgpu*",
    "/etc/dkms/*nvidia*": "*nvidia*",
    "/etc/ld.so.conf.d/*rocm*": "*rocm*",
    "/etc/ld.so.conf.d/*amdgpu*": "amdgpu*",
}
LEFT_BY_MANAGER = {
    "dpkg": re.compile(r"(.+)\.dpkg-(new|tmp|dist|old|bak|remove|backup)"),
    "rpm": re.compile(r"(.+)(\.rpm(new|save|orig)|;[0-9a-f]{8})"),
}
# A package with nothing in these gives DKMS and depmod no work.
KERNEL_FOLDERS = ("/usr/src/", "/usr/lib/modules/")
DECOMPRESSORS = {".gz": "gzip", ".xz": "xz", ".zst": "zstd"}
MODULE_INDEX = re.compile(r"/usr/lib/modules/[^/]+/modules\.[a-z.]+")
MODULE = re.compile(r"/usr/lib/modules/([^/]+)/.*/([^/]+)\.ko(\.[a-z]+)?")
DKMS_BUILT = "/var/lib/dkms/*/*/*/*/module/*.ko*"


def is_manager_running(host: Host) -> bool:
    return any(each.name in MANAGERS and each.uid() == 0 and not each.container() for each in list_processes(host))


def _stamp(info: os.stat_result) -> str:
    return f"{info.st_ino} {info.st_ctime_ns}"


def _owners(host: Host, scope: Scope) -> dict[str, list[str]]:
    owned: dict[str, list[str]] = {}
    for label, path in ownership.files(host):
        if path in scope:
            owned.setdefault(label, []).append(path)
    return owned


def _account_names(host: Host) -> list[str]:
    text = "\n".join(host.read(path) or "" for path in ("/etc/passwd", "/etc/group"))
    return sorted({line.partition(":")[0] for line in text.splitlines()})


def _built_modules(host: Host) -> list[str]:
    return [path[len(host.root.rstrip("/")) :] for path in glob.glob(host.path(DKMS_BUILT))]


def _module_digest(host: Host, path: str) -> str:
    """Of what the kernel would load: some versions of DKMS compress a module as they install it. Empty if unknown."""
    program = DECOMPRESSORS.get(os.path.splitext(path)[1])
    with contextlib.suppress(Unreadable, OSError), tempfile.NamedTemporaryFile() as plain:
        if program:
            unpack = 'exec "$0" -dc < "$1" > "$2"'
            host.output(["/bin/sh", "-c", unpack, host.which(program) or program, host.path(path), plain.name])
        found = database.state_on_disk(Host(), plain.name) if program else database.state_on_disk(host, path)
        return found and database.parts(found)[3]
    return ""


def snapshot(host: Host, scope: Scope, packages: Sequence[str]) -> dict[str, Any]:
    """Only what changed since the last check began is hashed."""
    seen, seen_at = Database([], {}, {}), 0.0
    with contextlib.suppress(Unreadable, KeyError):
        seen = Database.read(host, paths.SEEN)
        seen_at = seen.scope["began"] - CLOCK_SLACK
    files = {}
    for path, info in scope.walk(host):
        is_known = info.st_ctime < seen_at and path in seen.entries
        files[path] = [_stamp(info), seen.state(path) if is_known else database.state_on_disk(host, path)]
    return {
        "began": time.time(),
        "named": sorted({re.split("[=:<> ]", name)[0] for name in packages}),
        "files": files,
        "editions": {label: each.edition for label, each in ownership.packages(host).items()},
        "owned": _owners(host, scope),
        "accounts": _account_names(host),
        "modules": _built_modules(host),
    }


def _own_packages(window: Mapping[str, Any], now: Mapping[str, ownership.Installed]) -> set[str]:
    """Those that were asked for and moved, and what moved with them. Another's install can run in the same minute."""
    before, named = window["editions"], set(window["named"])
    moved = {label for label in {*before, *now} if label not in now or now[label].edition != before.get(label)}
    ours: set[str] = set()
    wants: set[str] = set()
    while more := {
        label
        for label in moved - ours
        if ownership.name_of(label) in named | wants or (label in now and now[label].offers & (named | wants))
    }:
        ours |= more
        named |= set(map(ownership.name_of, more))
        wants.update(*(now[label].wants for label in more if label in now))
    return ours


def has_begun(host: Host, window: Mapping[str, Any]) -> bool:
    return bool(_own_packages(window, ownership.packages(host)))


class Install:
    def __init__(self, host: Host, scope: Scope, window: Mapping[str, Any], has_ended: bool) -> None:
        self.host = host
        self.window = window
        now = ownership.packages(host)
        self.ours = _own_packages(window, now)
        self.present = sorted(self.ours & {*now})
        last = max([window["began"], *(now[label].time for label in self.present)])
        self.until = time.time() + CLOCK_SLACK if has_ended else (last + SCRIPT_SECONDS) * bool(self.ours)
        owned = _owners(host, scope)
        self.shipped = {path for label in self.ours for path in owned.get(label, ())}
        self.once_shipped = {path for label in self.ours for path in window["owned"].get(label, ())}
        self.changed = self._changed(scope)
        # After the states were read, so that what is verified is what was read.
        self.altered = ownership.not_as_shipped(host, [label for label in self.present if label in owned])

    def _changed(self, scope: Scope) -> dict[str, list[str]]:
        before = self.window["files"]
        changed = {path: [state, ABSENT] for path, (_stamp_then, state) in before.items()}
        for path, info in scope.walk(self.host):
            stamp, state = before.get(path, ("", ABSENT))
            changed[path] = [state, state if stamp == _stamp(info) else database.state_on_disk(self.host, path)]
        return {path: pair for path, pair in changed.items() if pair[0] != pair[1]}

    def _is_in_time(self, path: str) -> bool:
        while not os.path.lexists(self.host.path(path)):
            # It went when its folder last changed, or before.
            path = os.path.dirname(path)
        return bool(os.lstat(self.host.path(path)).st_ctime <= self.until)

    @functools.cached_property
    def _everything_shipped(self) -> set[str]:
        """Unwatched files too, since a link can lead to one."""
        return self.once_shipped | {path for label, path in ownership.files(self.host) if label in self.ours}

    @functools.cached_property
    def _touches_modules(self) -> bool:
        is_built_for = bool(self.window.get("builds"))
        return is_built_for or any(path.startswith(KERNEL_FOLDERS) for path in self._everything_shipped)

    def _is_left_over(self, path: str) -> bool:
        found = LEFT_BY_MANAGER["rpm" if package_database(self.host) == "rpm" else "dpkg"].fullmatch(path)
        return bool(found and (found[1] in self.shipped or found[1] in self.once_shipped))

    def _is_own_link(self, path: str, target: str) -> bool:
        """As systemctl, ldconfig, update-alternatives and weak-modules make them."""
        first = real_place(self.host, os.path.normpath(os.path.join(os.path.dirname(path), target)))
        last = self.host.real_path(first)
        is_dangling = not os.path.lexists(self.host.path(path)) and not self.host.exists(last)
        is_weak = "/weak-updates/" in path and self._is_own_module(last, database.state_on_disk(self.host, last))
        return bool({first, last} & self._everything_shipped) or is_dangling or is_weak

    def _is_own_module(self, path: str, after: str) -> bool:
        if not (found := MODULE.fullmatch(path)) or not self._touches_modules:
            return False
        built = _built_modules(self.host)
        known = {os.path.basename(each).partition(".ko")[0] for each in (*built, *self.window["modules"])}
        if not after:
            return found[2] in known or "/updates/dkms/" in path
        copies = [each for each in built if f"/{found[1]}/" in each and f"/{found[2]}.ko" in each]
        contents = (database.state_on_disk(self.host, each) for each in copies or self.shipped - self.altered)
        if any(each and database.parts(each)[3] == database.parts(after)[3] for each in contents):
            return True
        digest = _module_digest(self.host, path) if copies else ""
        return bool(digest) and any(_module_digest(self.host, each) == digest for each in copies)

    def _only_gained_system_accounts(self, path: str, before: str) -> bool:
        ids: dict[str, list[str]] = {}
        for table in ("/etc/passwd", "/etc/group"):
            for row in (line.split(":") for line in (self.host.read(table) or "").splitlines()):
                ids.setdefault(row[0], []).extend(row[2:3])
        gained = {
            name
            for name in ids.keys() - set(self.window["accounts"])
            if all(each.isdigit() and 0 < int(each) < FIRST_USER_ID for each in ids[name])
        }
        rest = []
        for line in (self.host.read(path) or "").splitlines():
            head, colon, members = line.rpartition(":")
            if line.partition(":")[0] not in gained:
                rest.append(f"{head}{colon}{','.join(each for each in members.split(',') if each not in gained)}\n")
        return database.digest("".join(rest).encode(errors="surrogateescape")) == database.parts(before)[3]

    def made(self, path: str, before: str, after: str) -> bool:
        if after and not database.is_plain(after):
            return False
        mode, _uid, _gid, content = database.parts(after or before)
        if path in self.shipped:
            return bool(after) and path not in self.altered and (stat.S_ISREG(mode) or self._is_in_time(path))
        if not after and path in self.once_shipped:
            return True
        if not self._is_in_time(path):
            return False
        if path in ACCOUNT_FILES:
            is_same_but_for_content = before and after and database.parts(before)[:3] == database.parts(after)[:3]
            return bool(is_same_but_for_content) and self._only_gained_system_accounts(path, before)
        if stat.S_ISLNK(mode):
            return self._is_own_link(path, content)
        makers = [maker for pattern, maker in GENERATED.items() if fnmatchcase(path, pattern)]
        return (
            any(fnmatchcase(ownership.name_of(label), maker) for label in self.ours for maker in makers)
            or self._is_left_over(path)
            or bool(MODULE_INDEX.fullmatch(path) and self._touches_modules)
            or self._is_own_module(path, after)
        )


def own_changes(host: Host, scope: Scope, window: Mapping[str, Any], has_ended: bool) -> dict[str, list[str]]:
    install = Install(host, scope, window, has_ended)
    return {path: pair for path, pair in install.changed.items() if install.made(path, *pair)}
