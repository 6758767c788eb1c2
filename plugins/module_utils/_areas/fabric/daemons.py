"""Finding a daemon's settings from its process, which may be in a container."""

from __future__ import annotations

from collections.abc import Sequence

from ..._core.processes import NAME_LENGTH, Process


def named(processes: list[Process], name: str) -> list[Process]:
    """Root's only: any user can give a process a daemon's name."""
    return [each for each in processes if each.name == name[:NAME_LENGTH] and each.is_started_by_root()]


def option(arguments: Sequence[str], letter: str, word: str, shortest: int = 2) -> str | None:
    """An option's last value. Its word may have one dash or two, and be cut to `shortest` letters."""
    value = None
    for argument, following in zip(arguments, [*arguments[1:], ""]):
        name, has_value, given = argument.lstrip("-").partition("=")
        if not argument.startswith("-"):
            continue
        if name == letter or (len(name) >= shortest and word.startswith(name)):
            value = given if has_value else following
        elif argument.startswith(f"-{letter}") and argument[2] in "/.0123456789":
            value = argument[2:]
    return value


def as_seen_by(process: Process, path: str) -> str:
    if not path.startswith("/"):
        return f"/proc/{process.pid}/cwd/{path}"
    return path if process.is_the_hosts_own() else f"/proc/{process.pid}/root{path}"


def is_newer(process: Process, path: str) -> bool:
    """Then the daemon may be running with other settings than the file has."""
    info = process.host.stat(path)
    return bool(info and info.st_mtime > process.started() + 0.05)
