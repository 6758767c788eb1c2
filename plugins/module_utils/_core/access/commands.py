"""Commands from a site's configuration, without their arguments, which may hold a secret."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection

WITHHELD = "[arguments withheld]"
IS_CONCEALED = re.compile(r"(\S+ )?\[arguments ([0-9a-f]{12}|withheld)\]")


def digest(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()


def _with_arguments_as(command: str, stand_in: str) -> str:
    if len(command.split()) < 2 or IS_CONCEALED.fullmatch(command):
        return command
    # `NAME=secret program` is a command too, to a shell.
    return stand_in if re.match(r"\W*\w+=", command) else f"{command.split()[0]} {stand_in}"


def concealed(command: str) -> str:
    """A command of the policy's, in a form that can be stored and still be compared."""
    return _with_arguments_as(command, f"[arguments {digest(command)[:12]}]")


def without_arguments(command: str, declared: Collection[str] = ()) -> str:
    """One that is `declared`, whole or concealed, takes that form. Of any other not even a digest is kept."""
    known = (form for form in (" ".join(command.split()), concealed(command)) if form in declared)
    return next(known, None) or _with_arguments_as(command, WITHHELD)
