"""The options that a kernel module would get at its next load."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TypedDict

from .host import Host
from .systemd import drop_ins

FOLDERS = ["/etc/modprobe.d", "/run/modprobe.d", "/usr/local/lib/modprobe.d", "/usr/lib/modprobe.d", "/lib/modprobe.d"]


class Option(TypedDict):
    value: int
    source: str
    newer_than_boot: bool


def _number(text: str) -> int | None:
    """As the kernel reads one: 0660 is octal, and Y and N are booleans."""
    text = {"Y": "1", "y": "1", "N": "0", "n": "0"}.get(text, text).strip("\"'")
    try:
        return int(text, 8) if re.fullmatch(r"0[0-7]+", text) else int(text, 0)
    except ValueError:
        return None


def configured_options(host: Host, names: Sequence[str]) -> dict[str, Option]:
    """Each numeric option for a module that goes by any of `names`, with the file that has the last word."""
    modules = {name.replace("-", "_") for name in names}
    assignments: list[tuple[str, str, bool]] = []
    for path in drop_ins(host, FOLDERS):
        info = host.stat(path)
        newer = bool(info and info.st_ctime > host.boot_time())
        for line in (host.read(path) or "").replace("\\\n", " ").splitlines():
            words = line.split()
            if len(words) > 2 and words[0] == "options" and words[1].replace("-", "_") in modules:
                assignments += [(word, path, newer) for word in words[2:]]
    for word in (host.read("/proc/cmdline") or "").split():
        module, _dot, assignment = word.partition(".")
        if module.replace("-", "_") in modules:
            assignments.append((assignment, "the kernel command line", False))
    options: dict[str, Option] = {}
    for assignment, source, newer in assignments:
        name, _equals, value = assignment.partition("=")
        if (number := _number(value)) is not None:
            options[name] = {"value": number, "source": source, "newer_than_boot": newer}
    return options
