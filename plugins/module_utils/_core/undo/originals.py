"""What each role found on the host before it changed it. `undo` works from this.

A file with `gpusec` in its path is the collection's own, and is not recorded: its role's entry in _undo.py names it.
"""

from __future__ import annotations

import json
import os
import stat
from typing import Any

from .. import records
from ..deferred import STATE_FOLDER
from ..files import make_folder, replace_file
from ..host import Host

# It holds copies of the site's files, so only root can enter it.
FOLDER = f"{STATE_FOLDER}/originals"
FILE = "file"
# In the place of a role: several can share a folder that one of them made.
MADE_FOLDERS = "folders"
GONE_AT_BOOT = ("/run/", "/var/run/")
IF_DAMAGED = "Delete it. The playbook undo then cannot put back what that role replaced"
# What a thing was and what the role made it, oldest first. Between two of them, somebody else changed it.
Steps = list[list[Any]]
# By kind, and then by name.
Changes = dict[str, dict[str, Steps]]


def record_path(role: str) -> str:
    return f"{FOLDER}/{role}.json"


def read(host: Host, role: str) -> Changes:
    record = records.read(host, record_path(role), ["changes"], IF_DAMAGED)
    return dict(record["changes"]) if record else {}


def store(host: Host, role: str, changes: Changes) -> None:
    make_folder(host.path(FOLDER), 0o700)
    replace_file(host.path(record_path(role)), json.dumps({"schema_version": 1, "changes": changes}).encode(), 0o600)


def keep(host: Host, role: str, kind: str, name: str, before: Any, after: Any) -> None:
    changes = read(host, role)
    steps = changes.setdefault(kind, {}).setdefault(name, [])
    if steps[-1:] == [[before, after]]:
        return
    starts = [step[0] for step in steps]
    if steps and steps[-1][1] == before:
        steps[-1][1] = after
    else:
        # If it is as some step found it, that step and the later ones were never made, or were taken back.
        steps[starts.index(before) if before in starts else len(steps) :] = [[before, after]]
    store(host, role, changes)


def is_own(path: str) -> bool:
    return "gpusec" in path


def state_of(host: Host, path: str) -> dict[str, Any] | None:
    if os.path.islink(host.path(path)):
        return {"link": host.link(path)}
    info = host.stat(path)
    return info and {
        "text": host.read(path) or "",
        "mode": stat.S_IMODE(info.st_mode),
        "owner": [info.st_uid, info.st_gid],
    }


def keep_file(host: Host, role: str, path: str, after: dict[str, Any] | None) -> None:
    if path.startswith(GONE_AT_BOOT):
        return
    folder = os.path.dirname(path)
    while not host.exists(folder):
        if not is_own(folder):
            keep(host, MADE_FOLDERS, FILE, folder, False, True)
        folder = os.path.dirname(folder)
    if not is_own(path):
        keep(host, role, FILE, path, state_of(host, path), after)
