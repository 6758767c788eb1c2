"""The settings of each OpenSM that runs here. A query on the fabric could start an M_Key's lease, so files are read."""

from __future__ import annotations

import mmap
import re

from ..._core.host import Host, Unreadable, attempt
from ..._core.permissions import READ, Permissions
from ..._core.processes import Process
from . import daemons
from .evidence import Keys, Manager, Partitions, Users
from .partition_file import Rejected, c_number, open_partitions

NUMBERS = {"m_key": 0, "sm_key": 1, "sa_key": 1, "m_key_protection_level": 0}
LEAST_KEY = 1 << 32
CACHE = "/var/cache/opensm"


def _built_in_path(process: Process, name: str) -> str:
    """Each distribution builds another folder into the program."""
    path = process.host.path(f"/proc/{process.pid}/exe")
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as program:
            end = program.find(f"/{name}\0".encode())
            folder = re.search(rb"(/[\w.-]+)+\Z", program[max(0, end - 200) : max(0, end)])
    except (OSError, ValueError) as error:
        raise Unreadable(f"cannot read OpenSM's program: {error}") from error
    if not folder:
        raise Unreadable(f"OpenSM's program does not tell where its {name} is")
    return f"{folder[0].decode()}/{name}"


def parse_options(text: str) -> dict[str, str]:
    """The last line for a name counts, unless it has a number that OpenSM rejects."""
    options = {}
    for name, given in re.findall(r"(?m)^[ \t]*([^ \t\n#]+)([^#\n]*)", text):
        value = re.sub(r"""^(["'])(.*)\1$""", r"\2", given.strip())
        number, most = c_number(value), 1 << 8 if name.endswith("level") else 1 << 64
        if name not in NUMBERS or (number is not None and number < most):
            options[name] = value
    return options


def _readers(process: Process, path: str) -> dict[str, Users]:
    if not process.is_the_hosts_own():
        raise Unreadable("OpenSM runs in a container, so who can read its keys is not known")
    # OpenSM keeps each port's M_Key there.
    files = (path, f"{process.environment().get('OSM_CACHE_DIR') or CACHE}/guid2mkey")
    permissions = Permissions(process.host)
    return {file: users for file in files if (users := permissions.users(file, READ))}


def _keys(process: Process, path: str, options: dict[str, str]) -> Keys:
    numbers = {name: c_number(options.get(name, str(default))) or 0 for name, default in NUMBERS.items()}
    level = numbers.pop("m_key_protection_level")
    return {
        "strength": {
            name: "set" if key >= LEAST_KEY else "unset" if key in (0, NUMBERS[name]) else "guessable"
            for name, key in numbers.items()
        },
        "protection_level": level,
        "is_per_port": options.get("m_key_per_port") == "TRUE",
        "is_on_command_line": daemons.option(process.arguments(), "k", "smkey", 3) is not None,
        "is_newer_than_process": daemons.is_newer(process, path),
        "readers": attempt(_readers, process, path),
    }


def _enforcement(arguments: list[str], options: dict[str, str]) -> str:
    is_off = daemons.option(arguments, "N", "no_part_enforce") is not None
    if is_off or options.get("no_partition_enforcement") == "TRUE":
        return "off"
    chosen = daemons.option(arguments, "Z", "part_enforce") or options.get("part_enforce")
    return chosen if chosen in ("in", "out", "off") else "both"


def _partitions(process: Process, options: dict[str, str]) -> Partitions:
    arguments = process.arguments()
    named = daemons.option(arguments, "P", "Pconfig") or options.get("partition_config_file")
    file = named if named and named != "(null)" else _built_in_path(process, "partitions.conf")
    found: Partitions = {
        "file": file,
        "ignored": None,
        "open_to_all": [],
        "enforcement": _enforcement(arguments, options),
        "is_newer_than_process": daemons.is_newer(process, daemons.as_seen_by(process, file)),
    }
    if (text := process.host.read(daemons.as_seen_by(process, file))) is None:
        return {**found, "ignored": "it does not exist"}
    try:
        return {**found, "open_to_all": open_partitions(text)}
    except Rejected as error:
        return {**found, "ignored": str(error)}
    except Unreadable as error:
        raise Unreadable(f"{file}: {error}") from None


def _manager(host: Host, process: Process) -> Manager:
    file = daemons.option(process.arguments(), "F", "config", 4) or _built_in_path(process, "opensm.conf")
    path = daemons.as_seen_by(process, file)
    options = parse_options(host.read(path) or "")
    return {"file": file, "keys": _keys(process, path, options), "partitions": attempt(_partitions, process, options)}


def managers(host: Host, processes: list[Process]) -> list[Manager]:
    return [_manager(host, each) for each in daemons.named(processes, "opensm")]
