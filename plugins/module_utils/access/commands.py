"""Commands from a site's configuration, without their arguments, which may hold a secret."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection

WITHHELD = "[arguments withheld]"


def digest(command: str) -> str:
    """How the controller names a command of its own policy to a probe, whose options are logged on the host."""
    return hashlib.sha256(" ".join(command.split()).encode(errors="replace")).hexdigest()


def without_arguments(command: str, declared: Collection[str] = ()) -> str:
    """A command whose digest is `declared` stays whole: the controller has it already."""
    words = command.split()
    if len(words) < 2 or digest(command) in declared:
        return command
    # `NAME=secret program` is a command too, to a shell.
    return WITHHELD if re.match(r"\W*\w+=", command) else f"{words[0]} {WITHHELD}"
