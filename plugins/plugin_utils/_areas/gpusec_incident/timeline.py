"""An incident's timeline, by the controller's clock. Every stage of every run adds to it."""

from __future__ import annotations

import fcntl
import json
import os
from pathlib import Path

from ..._ansible.response import printable
from ..._evidence import evidence

SCHEMA_VERSION = 1


def _append(path: Path, line: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "a", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(f"{line}\n")


def add(folder: Path, about: dict[str, str], text: str, is_problem: bool) -> None:
    """`about` has the incident, the operator, the host and the stage."""
    event = {"schema_version": SCHEMA_VERSION, "time": evidence.now(), **about, "is_problem": is_problem, "event": text}
    _append(folder / "timeline.jsonl", json.dumps(event))
    line = f"{event['time']}  {about['operator']}  {about['host']}  {about['stage']}  {'PROBLEM: ' * is_problem}{text}"
    _append(folder / "timeline.txt", printable(line))
