"""The sudo rules of the roster."""

from __future__ import annotations

import re

from . import sudo_rights

FILE = "/etc/sudoers.d/gpusec"
DENIAL = " ALL=(ALL:ALL) !ALL\n"


def without_arguments(text: str) -> str:
    """The file as a diff shows it."""
    return re.sub(r"(?m)(?<==)\(.*", lambda rule: sudo_rights.without_arguments(rule[0], ()), text)


def denying(text: str, leavers: list[str]) -> str:
    """The file with a last rule for each of these, if it has a group's: only the directory can take them out of that."""
    kept = [line for line in text.splitlines(True) if not line.endswith(DENIAL)]
    has_group = any(line.startswith("%") for line in kept)
    return "".join([*kept, *(f"{name}{DENIAL}" for name in leavers if has_group)])
