"""The sudo rules of the roster."""

from __future__ import annotations

import re

from . import sudo_rights

FILE = "/etc/sudoers.d/gpusec"


def without_arguments(text: str) -> str:
    """The file as a diff shows it."""
    return re.sub(r"(?m)(?<==)\(.*", lambda rule: sudo_rights.without_arguments(rule[0], ()), text)
