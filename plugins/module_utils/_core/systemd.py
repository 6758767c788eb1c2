"""Reading systemd units, from the manager and from disk."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection
from typing import NamedTuple

from .host import Host, Unreadable
from .text import pairs

UNIT_FOLDERS = (
    "/etc/systemd/system",
    "/run/systemd/transient",
    "/run/systemd/system",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
)
# systemd stops these with a unit, and does not start them with it.
DEPENDANTS = "--property=RequiredBy,RequisiteOf,BoundBy,ConsistsOf"
ROOT_PROPERTIES = "--property=RootDirectory,RootImage,TemporaryFileSystem"
INHIBITORS = "/run/systemd/inhibit"


class Command(NamedTuple):
    """A service's ExecStart: as it is written, as it will run, and the file that sets it."""

    written: list[str]
    expanded: list[str]
    source: str


def is_running(host: Host) -> bool:
    return host.exists("/run/systemd/system")


def is_active(host: Host, unit: str) -> bool:
    return is_running(host) and host.run(["systemctl", "is-active", "--quiet", unit]).status == 0


def confines(host: Host, service: str) -> bool:
    """Whether snapd or systemd gave the service its root."""
    if service.startswith("snap."):
        return True
    asked = host.which("systemctl") and host.run(["systemctl", "show", "--value", ROOT_PROPERTIES, service])
    return bool(asked and asked.stdout.strip())


def shutdown_blockers(host: Host) -> list[str]:
    """Who holds a lock against a reboot, as `systemd-inhibit --list` shows."""
    # Beside each lock's file is a pipe, which must not be opened.
    names = filter(str.isdigit, host.names(INHIBITORS) or ())
    locks = [pairs(host.read(f"{INHIBITORS}/{name}") or "", "=") for name in names]
    return [
        lock.get("WHO", "").strip('"')
        for lock in locks
        if "shutdown" in lock.get("WHAT", "") and lock.get("MODE", "").startswith("block")
    ]


def boot_link(unit: str) -> str:
    return f"{UNIT_FOLDERS[0]}/{'timers' if unit.endswith('.timer') else 'multi-user'}.target.wants/{unit}"


def starts_at_boot(host: Host, unit: str) -> bool:
    return host.exists(boot_link(unit))


def drop_ins(host: Host, folders: list[str]) -> list[str]:
    """Files in the order they are read. Of two with one name, the earlier folder's hides the other."""
    by_name = {name: f"{folder}/{name}" for folder in reversed(folders) for name in host.names(folder) or ()}
    return [by_name[name] for name in sorted(by_name) if name.endswith(".conf")]


def _settings(host: Host, unit: str, without: Collection[str]) -> list[tuple[str, str, str]]:
    main = next((f"{folder}/{unit}" for folder in UNIT_FOLDERS if host.exists(f"{folder}/{unit}")), None)
    if not main:
        return []
    settings = []
    for path in [main, *drop_ins(host, [f"{folder}/{unit}.d" for folder in UNIT_FOLDERS])]:
        if path in without:
            continue
        text = re.sub(r"(?m)^[ \t]*[#;].*\n?", "", (host.read(path) or "").replace("\r\n", "\n")).replace("\\\n", " ")
        for name, value in re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=(.*)$", text):
            settings.append((name, value.strip(), path))
    return settings


def _words(text: str, source: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise Unreadable(f"{source} has unbalanced quotes") from error


def _values(settings: list[tuple[str, str, str]], wanted: str) -> list[tuple[str, str]]:
    values: list[tuple[str, str]] = []
    for name, value, source in settings:
        if name == wanted:
            # An empty assignment clears the list so far.
            values = [*values, (value, source)] if value else []
    return values


def _environment(host: Host, settings: list[tuple[str, str, str]]) -> dict[str, str]:
    variables = {}
    for value, source in _values(settings, "Environment"):
        variables.update(pairs("\n".join(_words(value, source)), "="))
    for value, _source in _values(settings, "EnvironmentFile"):
        text = re.sub(r"(?m)^[ \t]*[#;].*", "", host.read(value.lstrip("-")) or "").replace("\\\n", "")
        for name, double, single, bare in re.findall(r"""(?m)^[ \t]*(\w+)=(?:"([^"]*)"|'([^']*)'|(.*))""", text):
            variables[name] = double or single or bare.strip()
    return variables


def files_of(host: Host, unit: str) -> list[str]:
    """What decides its next start: its file, its drop-ins and their folders, and its files of variables."""
    settings = _settings(host, unit, ())
    folders = [each for each in (f"{folder}/{unit}.d" for folder in UNIT_FOLDERS) if settings and host.exists(each)]
    variables = [value.lstrip("-") for value, _source in _values(settings, "EnvironmentFile")]
    return list(
        dict.fromkeys([*(path for _name, _value, path in settings[:1]), *folders, *drop_ins(host, folders), *variables])
    )


def environment(host: Host, unit: str) -> dict[str, str]:
    """What the unit's files give its next start."""
    return _environment(host, _settings(host, unit, ()))


def commands_as_root(host: Host, unit: str) -> list[str]:
    """The lines that a service runs as root among the host's own files, less their prefixes."""
    settings = _settings(host, unit, ())
    last = {name: value for name, value, _source in settings}
    is_root = last.get("User", "") in ("", "root", "0") and last.get("DynamicUser") not in ("yes", "true", "on", "1")
    is_confined = bool(last.get("RootDirectory") or last.get("RootImage"))
    lines = [each[0] for name in last if re.match(r"Exec(?!Paths|Search)", name) for each in _values(settings, name)]
    # These prefixes keep root's rights.
    return [line.lstrip("-@:+!") for line in lines if not is_confined and (is_root or re.match(r"[-@:]*[+!]", line))]


def start_command(host: Host, unit: str, without: Collection[str] = ()) -> Command | None:
    """What the next start would run, or would `without` some drop-ins. It is read from disk, since the manager's copy may be older."""
    settings = _settings(host, unit, without)
    commands = _values(settings, "ExecStart")
    if not commands:
        return None
    line, source = commands[-1]
    written, variables, expanded = _words(line, source), _environment(host, settings), []
    for word in written:
        if re.fullmatch(r"\$\w+", word):
            expanded += _words(variables.get(word[1:], ""), word)
        else:
            expanded.append(re.sub(r"\$\{(\w+)\}", lambda match: variables.get(match[1], ""), word))
    return Command(written, expanded, source)
