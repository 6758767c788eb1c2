"""Every SSH server that waits for logins to the host, however it is started. Nothing here opens a connection."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from ..._core import systemd
from ..._core.host import Host, Unreadable
from ..._core.processes import Process, user_name
from ..._core.sockets import tcp_sockets
from ..._core.ssh.daemon import Sshd

SERVER = r"(?:sshd(?:-(?!session|auth|keygen)\w+)?|dropbear|tinysshd|wolfsshd)"
TITLE = re.compile(r"(?:\S+: )(/.*?) \[listener\] \d+ of .*")
# Of these, only Dropbear's settings are understood.
OTHER_DAEMONS = ("dropbear", "wolfsshd", "lshd", "teleport")
LAUNCHERS = ("socat", "ncat", "tcpserver", "tcpsvd", "systemd-socket-")
SOCAT_OPTIONS = r"""['"]?(,[a-z-]+(=[^,]*)?)*$"""
# What sshd takes for its port on a Unix or VM socket.
NO_PORT = "65535"


class Server(NamedTuple):
    name: str
    # Empty if they are not known.
    words: list[str]
    ports: list[str]
    # One that has read its files once, at its start.
    process: Process | None = None
    # A user who runs it, and so decides whom it admits.
    owner: str = ""


def ports_of(process: Process) -> list[str]:
    held = process.open_files()
    listening = (each for each in tcp_sockets(process.host, process.pid) if each.is_listening)
    return sorted({str(each.port) for each in listening if f"socket:[{each.inode}]" in held})


def _command_in(words: list[str]) -> list[str]:
    """A server's own command line, behind whatever starts it: env, tcpd, a shell, socat."""
    for place, word in enumerate(words):
        if not re.search(SERVER, word):
            continue
        if whole := re.fullmatch(rf"[-@+!:]*((?:/\S*/)?{SERVER})", word):
            return [whole[1], *words[place + 1 :]]
        if inner := re.search(rf"""[\s:'"]((?:/\S*/)?{SERVER}\s+-.*)""", f" {word}"):
            is_for_socat = word.upper().startswith(("EXEC:", "SYSTEM:"))
            line = re.sub(SOCAT_OPTIONS, "", inner[1]) if is_for_socat else inner[1]
            with contextlib.suppress(ValueError):
                return shlex.split(line)
            return line.split()
    return []


def _of_inetd(host: Host, process: Process) -> Iterator[Server]:
    base = "xinetd" if process.name == "xinetd" else "inetd"
    named = [word for word in process.arguments() if word.startswith("/") and not word.endswith((".pid", ".log"))]
    for top in (*named, f"/etc/{base}.conf", f"/etc/{base}.d"):
        for path in [f"{top}/{name}" for name in host.names(top) or ()] or [top]:
            text = re.sub(r"(?m)^\s*#.*", "", host.read(path) or "") if os.path.isfile(host.path(path)) else ""
            entries = [(row[0], row[5:]) for row in map(str.split, text.splitlines()) if row[1:2] == ["stream"]]
            for block in re.findall(r"\{[^}]*\}", text):
                given = dict(re.findall(r"(?m)^\s*(\w+)\s*=(.*)", block))
                if given.get("disable", "").strip() != "yes":
                    command = f"{given.get('server')} - {given.get('server_args', '')}".split()
                    entries.append((given.get("port", ""), command))
            for service, command in entries:
                # The program comes first, and then the name that it is given.
                if words := _command_in(command[1:]) or _command_in([*command[:1], *command[2:]]):
                    ports = re.findall(r"(?<![^:])\d+$", service.strip())
                    yield Server(f"the {os.path.basename(words[0])} of {path}", words, ports)


def _daemons_words(process: Process, argv: list[str]) -> list[str] | None:
    """None if it is no SSH server that listens itself."""
    if title := TITLE.fullmatch(" ".join(argv).strip()):
        return title[1].split()
    is_plain_sshd = process.name == "sshd" and argv[0].endswith("sshd") and not {"-R", "-T", "-t"} & {*argv}
    if is_plain_sshd or process.name in OTHER_DAEMONS:
        return argv
    # A title that was cut short may lack arguments.
    return [] if process.name.startswith("sshd") and re.match(r"\S+: /", argv[0]) else None


def _of_process(host: Host, process: Process) -> Iterator[Server]:
    if process.name.endswith("inetd"):
        yield from _of_inetd(host, process) if process.is_the_hosts_own() else ()
        return
    argv = (host.read(f"/proc/{process.pid}/cmdline") or "").rstrip("\0").split("\0")
    own = _daemons_words(process, argv)
    words = _command_in(argv) if own is None else own
    is_launcher = own is None and words and ("-i" in words or words[0].endswith("tinysshd"))
    if (own is None and not is_launcher) or process.container():
        return
    ports = ports_of(process)
    where = f"on port {', '.join(ports)}" if ports else f"with pid {process.pid}"
    name = f"the {os.path.basename(words[0]) if words else process.name} {where}"
    if process.is_the_hosts_own():
        # A launcher may hand sshd a pipe in place of the connection.
        yield Server(name, words, [*ports, NO_PORT]) if is_launcher else Server(name, words, ports, process)
    elif (uid := process.uid()) and host.link(f"/proc/{process.pid}/ns/net") == host.link("/proc/self/ns/net"):
        yield Server(name, [], ports, owner=user_name(uid))


def _is_script_for_a_server(host: Host, path: str) -> bool:
    with contextlib.suppress(OSError), open(host.path(path), "rb") as file:
        return file.read(2) == b"#!" and bool(re.search(rf"(?m)^[^#\n]*\b{SERVER}\s+-".encode(), file.read(1 << 16)))
    return False


def _of_socket_units(host: Host) -> Iterator[Server]:
    listed = host.output(["systemctl", "list-sockets", "--no-legend", "--full"])
    for address, socket, rest in re.findall(r"(?m)^(\S.*?)\s+(\S+\.socket)(.*)", listed):
        # With Accept=yes, each connection gets an instance of a template.
        units = [*re.findall(r"\S+\.service", rest)[:1], socket]
        units = [*units[:-1], *(re.sub(r"(@.*)?\.\w+$", "@.service", each) for each in units)]
        on_disk = ((unit, systemd.command_on_disk(host, unit)) for unit in units)
        unit, command = next(((unit, each) for unit, each in on_disk if each), ("", None))
        # A host has many sockets, so systemd is asked only about one that starts an SSH server.
        if command and _command_in(command.expanded):
            command = systemd.start_command(host, unit)
        if command and command.expanded:
            words, port = _command_in(command.expanded), re.fullmatch(r"[\[\d].*:(\d+)", address)
            if words or _is_script_for_a_server(host, command.expanded[0].lstrip("-@+!:")):
                yield Server(f"the server of {socket}", words, [port[1] if port else NO_PORT])


def find(host: Host, processes: list[Process], main: Process | None) -> tuple[list[Server], list[str]]:
    """Those that are found, and why others may be missing."""
    found = [Server("", [], [], main)] if main else []
    for each in (each for each in processes if each != main):
        # Reading the command line of a job can block, so only daemons' are read.
        is_daemon = (each.parent == 1 and each.session == each.pid) or each.name.endswith("inetd")
        if is_daemon or "sshd" in each.name or each.name in (*OTHER_DAEMONS, *LAUNCHERS):
            found += _of_process(host, each)
    pids = {each.process.pid for each in found if each.process}
    # A child that serves one connection may look like its listener.
    found = [each for each in found if not each.process or each.process.parent not in pids]
    try:
        return [*found, *(_of_socket_units(host) if systemd.is_running(host) else ())], []
    except Unreadable as error:
        return found, [str(error)]


def as_sshd(main: Sshd, way: Server) -> Sshd:
    """Only a program that is known to be OpenSSH's is run, to ask it."""
    if way.words and os.path.basename(way.words[0]) not in OTHER_DAEMONS:
        daemon = main.started_as(way.words, way.process)
        is_same = daemon.program and main.program and os.path.samefile(daemon.program, main.program)
        if (way.process or is_same) and not daemon.stray_words:
            return daemon
    raise Unreadable("its settings cannot be asked for")


def unmanaged(main: Sshd) -> Iterator[str]:
    """The names of those that do not read the main server's file."""
    ways, gaps = find(main.host, main.processes, main.process)
    yield from (f"a server that a socket unit may start ({gap})" for gap in gaps)
    for way in ways:
        with contextlib.suppress(Unreadable):
            if not way.name or as_sshd(main, way).config_path == main.config_path:
                continue
        yield way.name
