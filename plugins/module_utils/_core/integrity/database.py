"""AIDE's databases, and the state of a file in a form that can be compared with their entries."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import stat
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from .. import files
from ..host import Host, Unreadable

# AIDE ignores comments. With the scope in the database, one rename replaces both.
SCOPE_COMMENT = "# gpusec scope "
NEEDED_COLUMNS = {"name", "lname", "perm", "uid", "gid", "sha256"}
ABSENT = ""
Entry = dict[str, str]


def state(mode: int, uid: int, gid: int, content: str) -> str:
    """`content` is a file's digest or a link's target."""
    return f"{mode:o} {uid} {gid} {content}"


def parts(of: str) -> tuple[int, int, int, str]:
    mode, uid, gid, content = of.split(" ", 3)
    return int(mode, 8), int(uid), int(gid), content


def digest(content: bytes) -> str:
    return base64.b64encode(hashlib.sha256(content).digest()).decode()


def state_on_disk(host: Host, path: str) -> str:
    real = host.path(path)
    try:
        info, content = os.lstat(real), ""
        if stat.S_ISLNK(info.st_mode):
            content = os.readlink(real)
        elif stat.S_ISREG(info.st_mode):
            with os.fdopen(os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                content = base64.b64encode(bytes.fromhex(files.digest(file))).decode()
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT
    return state(info.st_mode, info.st_uid, info.st_gid, content)


def is_plain(of: str) -> bool:
    """Whether it is root's, and only root can change it."""
    mode, uid, _gid, _content = parts(of)
    return uid == os.geteuid() and (stat.S_ISLNK(mode) or not mode & 0o022)


def _decoded(text: str) -> str:
    return unquote(text, errors="surrogateescape")


def _state_of(entry: Entry) -> str:
    mode = int(entry["perm"], 8)
    # AIDE writes 0 for nothing, and so doubles a leading 0.
    target = _decoded(entry["lname"].removeprefix("0"))
    content = target if stat.S_ISLNK(mode) else entry["sha256"] if stat.S_ISREG(mode) else ""
    return state(mode, int(entry["uid"]), int(entry["gid"]), content)


class Database:
    def __init__(self, columns: list[str], entries: dict[str, Entry], scope: Mapping[str, Any]) -> None:
        self.columns = columns
        self.entries = entries
        self.scope = scope

    @classmethod
    def read(cls, host: Host, path: str) -> Database:
        found, is_whole = cls([], {}, {}), False
        try:
            with open(host.path(path), encoding="utf-8", errors="surrogateescape", newline="\n") as file:
                for line in file:
                    words = line.rstrip(" \n").split(" ")
                    if line.startswith("/"):
                        found.entries[_decoded(words[0])] = dict(zip(found.columns, words))
                    elif words[0] == "@@db_spec":
                        found.columns = words[1:]
                    elif line.startswith(SCOPE_COMMENT):
                        found.scope = json.loads(line[len(SCOPE_COMMENT) :])
                    is_whole = is_whole or words[0] == "@@end_db"
        except OSError as error:
            raise Unreadable(f"cannot read {path}: {error.strerror}") from error
        except ValueError as error:
            raise Unreadable(f"{path} is damaged") from error
        if not is_whole or any(not each.keys() >= NEEDED_COLUMNS for each in found.entries.values()):
            raise Unreadable(f"{path} is damaged")
        return found

    def state(self, path: str) -> str:
        return _state_of(self.entries[path]) if path in self.entries else ABSENT

    def take(self, path: str, other: Database) -> None:
        """Make one entry what it is in the other."""
        if path in other.entries:
            self.entries[path] = other.entries[path]
        else:
            self.entries.pop(path, None)

    def write(self, host: Host, path: str) -> str:
        """It gives the file's digest."""
        ordered = sorted(self.entries, key=lambda name: name.split("/"))
        rows = (" ".join(self.entries[name].get(column, "0") for column in self.columns) for name in ordered)
        head = ["@@begin_db", SCOPE_COMMENT + json.dumps(self.scope), f"@@db_spec {' '.join(self.columns)} "]
        content = "\n".join([*head, *rows, "@@end_db", ""]).encode(errors="surrogateescape")
        files.replace_file(host.path(path), content, 0o600)
        return hashlib.sha256(content).hexdigest()
