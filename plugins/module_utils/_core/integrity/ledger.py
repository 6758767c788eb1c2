"""The collection's record of its own changes to watched files.

Each says what a file was and what it became. The next check takes a change into the baseline only if the records lead,
with no gap, from the baseline to what AIDE sees. So somebody else's change before or after ours still raises the alarm.
Nothing here may stop the change that it records: where a record cannot be made, the result is an alarm.
Every module loads this file, so `installs` is imported only where there is an install.
"""

from __future__ import annotations

import contextlib
import fcntl
import glob
import json
import os
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .. import records
from ..files import replace_file
from ..host import Host, Unreadable
from . import database, paths
from .scope import ACCOUNT_FILES, Scope, real_place

TROUBLE = (OSError, ValueError, KeyError, TypeError, Unreadable)
# A record's state is the end of its name. An intended change may or may not have been made.
INTENDED, DONE, INSTALLING = ".intended", ".done", ".installing"
ACCOUNT_TOOLS = ("useradd", "usermod", "userdel", "groupadd", "groupdel", "gpasswd", "chpasswd", "chage")
# How long an install that has changed nothing yet is waited for.
INSTALL_START_SECONDS = 3600


def load(host: Host, path: str) -> dict[str, Any]:
    """Without Host's limit on size: a driver has thousands of files."""
    with open(host.path(path), "rb") as file:
        return records.parse(file.read(), path, (), "Delete it, and run harden")


def store(host: Host, path: str, content: Mapping[str, Any]) -> None:
    replace_file(host.path(path), json.dumps({"schema_version": 1, **content}).encode(), 0o600)


def scope_of(host: Host) -> Scope | None:
    """None while there is no baseline to keep."""
    with contextlib.suppress(*TROUBLE):
        if host.exists(paths.BASELINE):
            return Scope(**load(host, paths.SETTINGS)["scope"])
    return None


def names(host: Host, *endings: str) -> list[str]:
    """Oldest first."""
    return [f"{paths.LEDGER}/{name}" for name in host.names(paths.LEDGER) or () if name.endswith(endings)]


def _add(host: Host, state: str, content: Mapping[str, Any]) -> str:
    # Numbered, since a clock can step back.
    last = os.path.basename(max(names(host, INTENDED, DONE, INSTALLING), default="0")).partition("-")[0]
    path = f"{paths.LEDGER}/{int(last) + 1:012}-{os.urandom(4).hex()}{state}"
    store(host, path, content)
    return path


@contextlib.contextmanager
def locked(host: Host, kind: int) -> Iterator[None]:
    """Shared by all that is changing files. A check takes it alone, for a moment."""
    with open(host.path(paths.LEDGER_LOCK), "ab") as lock:
        fcntl.flock(lock, kind)
        yield


def settle_install(host: Host, scope: Scope, name: str, has_ended: bool) -> None:
    from . import installs

    window = load(host, name)
    if has_ended or installs.has_begun(host, window) or time.time() - window["began"] > INSTALL_START_SECONDS:
        changes = installs.own_changes(host, scope, window, has_ended)
        store(host, name.removesuffix(INSTALLING) + DONE, {"changes": changes})
        os.unlink(host.path(name))


def settle_abandoned(host: Host, scope: Scope) -> bool:
    """Account for installs whose run died. False if one may still be going on."""
    for name in names(host, INSTALLING):
        from . import installs

        with open(host.path(name), "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            if installs.is_manager_running(host):
                return False
            settle_install(host, scope, name, has_ended=False)
    return True


@contextlib.contextmanager
def _recording(host: Host, scope: Scope) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(*TROUBLE):
            stack.enter_context(locked(host, fcntl.LOCK_SH))
            settle_abandoned(host, scope)
        yield


@contextlib.contextmanager
def becoming(host: Host, path: str, after: str) -> Iterator[None]:
    """Around a change whose outcome is known. It is recorded first, so a power cut at any point raises no alarm."""
    scope = scope_of(host)
    if not scope or (path := real_place(host, path)) not in scope:
        yield
        return
    with _recording(host, scope):
        name = ""
        with contextlib.suppress(*TROUBLE):
            name = _add(host, INTENDED, {"changes": {path: [database.state_on_disk(host, path), after]}})
        yield
        if name:
            with contextlib.suppress(OSError):
                os.rename(host.path(name), host.path(name.removesuffix(INTENDED) + DONE))


def writing(
    host: Host, path: str, content: bytes, mode: int, owner: tuple[int, int]
) -> contextlib.AbstractContextManager[None]:
    after = database.state(stat.S_IFREG | mode, *owner, database.digest(content))
    return becoming(host, host.real_path(path), after)


def linking(host: Host, path: str, target: str) -> contextlib.AbstractContextManager[None]:
    return becoming(host, path, database.state(stat.S_IFLNK | 0o777, os.geteuid(), os.getegid(), target))


def removing(host: Host, path: str) -> contextlib.AbstractContextManager[None]:
    return becoming(host, path, database.ABSENT)


def states(host: Host, scope: Scope, patterns: Sequence[str]) -> dict[str, str]:
    return {path: database.state_on_disk(host, path) for path, _info in scope.walk(host, patterns)}


@contextlib.contextmanager
def touching(host: Host, patterns: Sequence[str], only_links: bool = False) -> Iterator[None]:
    """Around a short step that may change these files, in a way that is not known beforehand."""
    scope = scope_of(host) if patterns else None
    if not scope:
        yield
        return
    with _recording(host, scope):
        before = None
        with contextlib.suppress(*TROUBLE):
            before = states(host, scope, patterns)
        try:
            yield
        finally:
            with contextlib.suppress(*TROUBLE):
                if before is not None:
                    add_differences(host, before, states(host, scope, patterns), only_links)


def add_differences(host: Host, before: dict[str, str], after: dict[str, str], only_links: bool) -> None:
    changes = {}
    for path in {*before, *after}:
        pair = [side.get(path, database.ABSENT) for side in (before, after)]
        if pair[0] != pair[1] and (not only_links or all(stat.S_ISLNK(database.parts(s)[0]) for s in pair if s)):
            changes[path] = pair
    if changes:
        _add(host, DONE, {"changes": changes})


def running(host: Host, argv: Sequence[str]) -> contextlib.AbstractContextManager[None]:
    program = os.path.basename(argv[0])
    if program == "systemctl" and {"enable", "disable", "reenable", "mask", "unmask"} & set(argv):
        return touching(host, ["/etc/systemd/system"], only_links=True)
    if program in ("ln", "sh"):
        # Under the guard, a unit is enabled by a command, whose last word is the link.
        link = os.path.normpath("/" + os.path.relpath(argv[-1], host.root))
        return touching(host, [glob.escape(link)] * os.path.isabs(argv[-1]), only_links=True)
    return touching(host, ACCOUNT_FILES if program in ACCOUNT_TOOLS else ())


def begin_install(host: Host, packages: Sequence[str], builds: bool = False) -> str:
    """Record how things stand before these packages are installed or removed. It gives the record's name, if any."""
    if scope := scope_of(host):
        from . import installs

        with _recording(host, scope), contextlib.suppress(*TROUBLE):
            # One that never began would otherwise count this one's changes a second time.
            for name in names(host, INSTALLING) if settle_abandoned(host, scope) else ():
                os.unlink(host.path(name))
            return _add(host, INSTALLING, {**installs.snapshot(host, scope, packages), "builds": builds})
    return ""


def end_install(host: Host, name: str) -> None:
    if (scope := scope_of(host)) and name in names(host, INSTALLING):
        with contextlib.suppress(*TROUBLE), locked(host, fcntl.LOCK_SH):
            settle_install(host, scope, name, has_ended=True)


@contextlib.contextmanager
def installing(host: Host, packages: Sequence[str], builds: bool = False) -> Iterator[None]:
    """`builds` says that DKMS will be run even if no package moves."""
    name = begin_install(host, packages, builds)
    if not name:
        yield
        return
    # While it is held, nobody takes the install for abandoned.
    with open(host.path(name), "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            end_install(host, name)
