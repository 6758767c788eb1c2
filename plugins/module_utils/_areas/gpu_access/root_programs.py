"""The programs that a site has root run: by a sudo rule, from cron, or as a service."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator

from ..._core import systemd
from ..._core.access import sudo_rights
from ..._core.host import Host

ROOTS_CRONTABS = ("/var/spool/cron/crontabs/root", "/var/spool/cron/root")
SCHEDULE = r"(?m)^[ \t]*(?:@\w+|[\d*-]\S*(?:[ \t]+\S+){4})[ \t]+"
# Each runs what follows its options, as the same user.
RUNNER = re.compile(r"(ba|da|z)?sh|python[\d.]*|perl|env|exec|nice|ionice|nohup|timeout|flock|chronic|run-parts")
NO_PROGRAM = re.compile(r"-.*|\w+=\S*|[\d.]+[smhd]?")


def _of_command(words: list[str]) -> Iterator[str]:
    rest = (word for word in words if not NO_PROGRAM.fullmatch(word))
    for word in rest:
        if " " in word:
            yield from _of_shell_line(word)
        elif word.startswith("/"):
            yield word
        if not RUNNER.fullmatch(name := os.path.basename(word)):
            return
        if name == "flock":
            next(rest, None)


def _of_shell_line(line: str) -> Iterator[str]:
    for command in re.findall(r"""(?:"[^"]*"|'[^']*'|[<>]&|[^;&|(){}"'])+""", line.partition(" #")[0]):
        yield from _of_command(shlex.split(command.replace("\\", "")))


def of_cron(host: Host) -> Iterator[str]:
    tables = ["/etc/crontab", *(f"/etc/cron.d/{name}" for name in host.names("/etc/cron.d") or ())]
    for path in (each for each in (*tables, *ROOTS_CRONTABS) if os.path.isfile(host.path(each))):
        user = "" if path in ROOTS_CRONTABS else r"root[ \t]+"
        for line in re.findall(rf"{SCHEDULE}{user}(.*)", host.read(path) or ""):
            yield from _of_shell_line(line)


def of_services(host: Host) -> Iterator[str]:
    """Those that the site wrote or changed."""
    folder = systemd.UNIT_FOLDERS[0]
    own = (name for name in host.names(folder) or () if not os.path.islink(host.path(f"{folder}/{name}")))
    for unit in sorted({name.removesuffix(".d") for name in own if name.endswith((".service", ".service.d"))}):
        for line in systemd.commands_as_root(host, unit):
            # A path with a specifier or a variable is known only to the running unit.
            yield from (path for path in _of_shell_line(line) if not {"%", "$"} & {*path})


def of_sudo(host: Host, rules: Iterable[str]) -> Iterator[str]:
    for rule in filter(sudo_rights.is_as_root, rules):
        # A digest holds a rule to one content.
        for each in (each for each in sudo_rights.entries(rule) if not re.search(r"!$|sha\d+:", each.prefix)):
            pattern = re.sub("/$", "/*", each.plain.partition(" ")[0])
            if pattern.startswith("/") and (wild := re.search(r"/[^/]*[*?[]", pattern)):
                yield pattern[: wild.start()] or "/"
                yield from ("/" + os.path.relpath(path, host.root) for path in glob.glob(host.path(pattern)))
            elif pattern.startswith("/"):
                yield pattern
