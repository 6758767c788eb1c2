"""Following auditd's log, and reading the opens of model files out of it."""

from __future__ import annotations

import itertools
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from typing import IO, NamedTuple

from ..._core import auditd
from ..._core.host import Host

READS_KEY, DECOY_KEY = "gpusec_model_reads", "gpusec_decoy"
RECORD = re.compile(r"(?:node=\S+ )?type=(SYSCALL|OPENAT2|CWD|PATH) msg=audit\(([0-9.]+):([0-9]+)\): ([^\x1d]*)")
# A restart of auditd loads the rules again, while nothing writes the log.
RULES_CHANGED = re.compile(
    r'(?:node=\S+ )?type=(DAEMON_(START|RESUME) |CONFIG_CHANGE .*\bop="?(trim|add_rule"? key="gpusec_(model_reads|decoy)))'
)
NO_LOGIN, O_PATH = 4294967295, 0o10000000
# The numbers of open on x86. openat, there and elsewhere, has its flags one place later.
OPEN, OPENAT2, WORKING_FOLDER = ("2", "5"), "437", "ffffff9c"
MOST_UNFINISHED, PIECE = 1000, 1 << 20


class Open(NamedTuple):
    time: float
    audit_id: str
    is_decoy: bool
    is_allowed: bool
    # False for writing alone, and for O_PATH, which gives no data. The audit tries the rules in that way.
    can_read: bool
    pid: int
    uid: int
    login_uid: int | None
    program: str
    # As the program wrote it, so in a container it is the container's path.
    name: str
    device: int
    inode: int


def _text(value: str) -> str:
    """The kernel quotes plain text, and gives any other in hexadecimal."""
    if re.fullmatch(r"([0-9A-F]{2})+", value):
        return os.fsdecode(bytes.fromhex(value))
    return value[1:-1] if value.startswith('"') else ""


class Events:
    """An open is several records, which can be mixed with those of other events."""

    def __init__(self) -> None:
        self._unfinished: dict[str, dict[str, str]] = {}

    def read(self, line: str) -> Open | None:
        if not (found := RECORD.match(line)):
            return None
        kind, moment, serial, rest = found.groups()
        if serial not in self._unfinished and not (kind == "SYSCALL" and (READS_KEY in rest or DECOY_KEY in rest)):
            return None
        fields = dict(each.partition("=")[::2] for each in rest.split())
        if kind == "SYSCALL":
            if _text(fields.get("key", "")) in (READS_KEY, DECOY_KEY):
                self._unfinished[serial] = fields
            if len(self._unfinished) > MOST_UNFINISHED:
                del self._unfinished[next(iter(self._unfinished))]
        elif kind != "PATH":
            self._unfinished[serial].update(fields)
        elif stat.S_ISREG(int(fields.get("mode", "0"), 8)):
            return _open(moment, serial, self._unfinished.pop(serial), fields)
        return None


def _open(moment: str, serial: str, call: dict[str, str], file: dict[str, str]) -> Open:
    name, is_open = _text(file["name"]), call["syscall"] in OPEN
    if is_open or call["a0"].endswith(WORKING_FOLDER):
        name = posixpath.join(_text(call.get("cwd", "")), name)
    is_apart = call["syscall"] == OPENAT2
    flags = int(call.get("oflag", "0"), 8) if is_apart else int(call["a1" if is_open else "a2"], 16)
    return Open(
        time=float(moment),
        audit_id=f"{moment}:{serial}",
        is_decoy=_text(call["key"]) == DECOY_KEY,
        is_allowed=call.get("success") == "yes",
        can_read=not flags & O_PATH and flags & 3 != os.O_WRONLY,
        pid=int(call["pid"]),
        uid=int(call["uid"]),
        login_uid=None if int(call["auid"]) == NO_LOGIN else int(call["auid"]),
        program=_text(call.get("exe", "")),
        name=name,
        device=os.makedev(*(int(part, 16) for part in file["dev"].split(":"))),
        inode=int(file["inode"]),
    )


class Log:
    """auditd's log from a place, through its rotations. With no place, from its present end."""

    def __init__(self, host: Host, place: tuple[int, int] | None = None) -> None:
        self.host = host
        self.path = auditd.parse_config(host.read(auditd.CONFIG) or "")["log_file"]
        info = host.stat(self.path)
        self.inode, self.offset = place or ((info.st_ino, info.st_size) if info else (0, 0))
        self._file: IO[bytes] | None = None

    def _oldest_first(self) -> list[tuple[int, str]]:
        paths = (f"{self.path}.{number}" if number else self.path for number in itertools.count())
        found = itertools.takewhile(lambda each: each[0], ((self.host.stat(path), path) for path in paths))
        return [(info.st_ino, path) for info, path in found if info][::-1]

    def _turn_to(self, path: str) -> None:
        if self._file:
            self._file.close()
        self._file = open(self.host.path(path), "rb")  # noqa: SIM115 pylint: disable=consider-using-with
        if (inode := os.fstat(self._file.fileno()).st_ino) != self.inode:
            self.inode, self.offset = inode, 0

    def _rest(self) -> Iterator[str]:
        while self._file:
            if os.fstat(self._file.fileno()).st_size < self.offset:
                self.offset = 0
            lines = os.pread(self._file.fileno(), PIECE, self.offset).split(b"\n")[:-1]
            if not lines:
                return
            for line in lines:
                self.offset += len(line) + 1
                yield line.decode(errors="replace")

    def lines(self) -> Iterator[str]:
        """The whole lines that have come since the last call."""
        if not self._file and (logs := self._oldest_first()):
            self._turn_to(dict(logs).get(self.inode, self.path))
        while True:
            info = self.host.stat(self.path)
            yield from self._rest()
            if not info or info.st_ino == self.inode or not (logs := self._oldest_first()):
                return
            inodes = [inode for inode, _path in logs]
            self._turn_to(logs[min(inodes.index(self.inode) + 1, len(logs) - 1) if self.inode in inodes else -1][1])
