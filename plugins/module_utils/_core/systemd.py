"""Reading systemd units, from the manager and from disk."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from .host import Host, Unreadable
from .parallel import shared_while_fresh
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


def _in_files(host: Host, paths: list[str]) -> dict[str, str]:
    variables = {}
    for path in paths:
        text = re.sub(r"(?m)^[ \t]*[#;].*", "", host.read(path) or "").replace("\\\n", "")
        for name, double, single, bare in re.findall(r"""(?m)^[ \t]*(\w+)=(?:"([^"]*)"|'([^']*)'|(.*))""", text):
            variables[name] = double or single or bare.strip()
    return variables


def _environment(host: Host, settings: list[tuple[str, str, str]]) -> dict[str, str]:
    variables = {}
    for value, source in _values(settings, "Environment"):
        variables.update(pairs("\n".join(_words(value, source)), "="))
    return {
        **variables,
        **_in_files(host, [value.lstrip("-") for value, _source in _values(settings, "EnvironmentFile")]),
    }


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


def _with_variables(words: list[str], variables: Mapping[str, str]) -> list[str]:
    """systemd fills these in only as it starts the program, so it cannot be asked."""
    expanded = []
    for word in words:
        if re.fullmatch(r"\$\w+", word):
            expanded += _words(variables.get(word[1:], ""), word)
        else:
            expanded.append(
                re.sub(r"\$\$|\$\{(\w+)\}", lambda found: variables.get(found[1], "") if found[1] else "$", word)
            )
    return expanded


def _loaded(host: Host, unit: str) -> dict[str, Any]:
    """The manager's own reading of a unit, while that is of the present files. `systemctl show` would lose the quotes."""
    if not is_running(host) or not host.which("busctl"):
        return {}
    # Only an instance of a template can be loaded.
    name = re.sub(r"[^A-Za-z0-9]", lambda sign: f"_{ord(sign[0]):02x}", unit.replace("@.", "@gpusec."))
    where = ("org.freedesktop.systemd1", f"/org/freedesktop/systemd1/unit/{name}", "org.freedesktop.DBus.Properties")
    done = host.run(["busctl", "--json=short", "call", *where, "GetAll", "s", ""])
    found = {} if done.status else {key: each["data"] for key, each in json.loads(done.stdout)["data"][0].items()}
    return found if found.get("ExecStart") and not found["NeedDaemonReload"] else {}


def command_on_disk(host: Host, unit: str, without: Collection[str] = ()) -> Command | None:
    """What its files say, or would `without` some drop-ins. Of systemd's specifiers, only %% is known here."""
    settings = _settings(host, unit, without)
    commands = _values(settings, "ExecStart")
    if not commands:
        return None
    line, source = commands[-1]
    written = _words(line, source)
    words = [word.replace("%%", "%") for word in written]
    return Command(written, _with_variables(words, _environment(host, settings)), source)


@shared_while_fresh
def start_command(host: Host, unit: str) -> Command | None:
    """What the next start would run, as systemd says. Where its copy is older than the files, what those say."""
    command = command_on_disk(host, unit)
    loaded = _loaded(host, unit) if command else {}
    if not command or not loaded:
        return command
    variables = pairs("\n".join(loaded["Environment"]), "=")
    variables.update(_in_files(host, [path for path, _is_optional in loaded["EnvironmentFiles"]]))
    program, words = loaded["ExecStart"][-1][:2]
    return command._replace(expanded=_with_variables([program, *words[1:]], variables))
