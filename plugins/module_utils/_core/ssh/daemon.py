"""The SSH daemon: its arguments, what it would decide for a login, and whether it has read its files."""

from __future__ import annotations

import copy
import fnmatch
import functools
import getopt
import itertools
import re
import tempfile
from collections.abc import Callable

from .. import systemd
from ..host import Host, Unreadable
from ..processes import Process, list_processes
from ..text import version_key
from . import config, paths
from .algorithms import RSA_SIGNATURES, TRANSPORT

# A name that no Match block of a site's is likely to hold.
STRANGER = "gpusec-any-user"
UNITS = ("ssh.service", "sshd.service")
FLAGS = "C:E:b:c:f:g:h:k:o:p:u:46DGQRTdeiqrtV"
# Those of them that bear on the configuration.
KEPT_FLAGS = ("-c", "-g", "-h", "-o", "-p")
PRIVILEGE_FOLDER = "/run/sshd"
LISTENER = re.compile(r"(?:sshd: )?(\S*sshd)\b(.*?)(?: \[listener\].*)?")


def _listeners(host: Host, processes: list[Process]) -> list[tuple[Process, list[str]]]:
    """Each sshd that waits for connections, with its command line. The others each serve one."""
    found = []
    for process in (each for each in processes if each.name == "sshd"):
        title = (host.read(f"/proc/{process.pid}/cmdline") or "").replace("\0", " ").strip()
        parts = LISTENER.fullmatch(title)
        is_listener = "[listener]" in title or not (
            title.startswith("sshd:") or {"-i", "-R", "-T", "-t"} & set(title.split())
        )
        if parts and is_listener and process.is_started_by_root() and not process.container():
            found.append((process, [parts[1], *parts[2].split()]))
    # For a moment after it forks, a listener's child still has its title.
    return [each for each in found if each[0].parent not in {other.pid for other, _words in found}]


class Sshd:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.unit = next((unit for unit in UNITS if systemd.command_on_disk(host, unit)), None)
        self.processes = list_processes(host)
        self.listeners = _listeners(host, self.processes)
        is_managed = self.unit and self.listeners[1:] and systemd.is_running(host)
        main = (
            host.run(["systemctl", "show", "--value", "--property=MainPID", str(self.unit)]).stdout.strip()
            if is_managed
            else ""
        )
        self.listeners.sort(key=lambda listener: str(listener[0].pid) != main)
        self.process: Process | None = self.listeners[0][0] if self.listeners else None
        words = self.listeners[0][1] if self.listeners else []
        # The unit's words are better where they agree, because the process's title has lost their quotes.
        command = systemd.start_command(host, self.unit) if self.unit else None
        if command and (not words or " ".join(command.expanded).split() == words):
            words = command.expanded
        self._take(words)

    def _take(self, words: list[str]) -> None:
        self.program = self.host.which(words[0] if words else "sshd")
        joined: list[str] = []
        for word in words[1:]:
            # A title has lost the quotes around an option and its value.
            if joined and not re.match("-[^-]", word) and (joined[-2:-1] == ["-o"] or re.match("-o.", joined[-1])):
                joined[-1] += f" {word}"
            else:
                joined.append(word)
        try:
            flags, self.stray_words = getopt.getopt(joined, FLAGS)
        except getopt.GetoptError as error:
            raise Unreadable(f"sshd's arguments are not understood: {error}") from error
        self.config_path = dict(flags).get("-f", "/etc/ssh/sshd_config")
        self.arguments = [word for flag in flags if flag[0] in KEPT_FLAGS for word in flag]
        given = (config.LINE.fullmatch(value) for flag, value in flags if flag == "-o")
        self.options = [
            config.Directive(config.RENAMED.get(each[1].lower(), each[1].lower()), each[2], None, "its command line", 0)
            for each in given
            if each
        ]

    def started_as(self, words: list[str], process: Process | None) -> Sshd:
        """Another sshd of this host."""
        other = copy.copy(self)
        other.process = process
        other._take(words)
        return other

    def is_present(self) -> bool:
        return bool(self.program or self.process)

    def directives(self) -> list[config.Directive]:
        return config.read(self.host, self.config_path)

    def _ask(self, config_path: str, *more: str) -> dict[str, str]:
        argv = [self.program or "sshd", "-T", "-f", config_path, *self.arguments, *more]
        done = self.host.run(argv)
        if "Missing privilege separation directory" in done.stderr:
            # Under socket activation it exists only while sshd runs. This one is seen by nobody else.
            script = f'mount -t tmpfs tmpfs /run && mkdir {PRIVILEGE_FOLDER} && exec "$@"'
            done = self.host.run(["unshare", "--mount", "sh", "-c", script, "sh", *argv])
        if done.status:
            raise Unreadable(f"sshd -T exited {done.status}: {done.complaint}")
        settings: dict[str, str] = {}
        for name, _space, value in (line.partition(" ") for line in done.stdout.splitlines()):
            keyword = config.RENAMED.get(name.lower(), name.lower())
            settings[keyword] = f"{settings[keyword]}\n{value}" if keyword in settings else value
        return settings

    def settings(self, user: str, address: str, local: tuple[str, str] | None = None, name: str = "") -> dict[str, str]:
        """What sshd would apply to this user from this address. A list has an entry on each line."""
        local = local or ("0.0.0.0", next((each.value for each in self.directives() if each.keyword == "port"), "22"))
        # sshd stops at a Match block whose criterion it is not given.
        login = f"user={user},host={name or address},addr={address},laddr={local[0]},lport={local[1]}"
        return self._ask(self.host.path(self.config_path), "-C", login)

    def outside_blocks(self, port: str) -> dict[str, str]:
        """What it would apply to a login that no Match block fits, but for those that ask only for this port."""
        return self._ask(self.host.path(self.config_path), "-C", f"lport={port}")

    def hides_rsa(self) -> bool:
        """From 9.6 it announces the algorithms outside its blocks, and an older client offers RSA only if that is among them."""
        said = self.host.run([self.program or "sshd", "-V"])
        version = re.search(r"OpenSSH_(\S+)", said.stdout + said.stderr)
        if version and version_key(version[1]) < (9, 6):
            return False
        return RSA_SIGNATURES.isdisjoint(
            self._ask(self.host.path(self.config_path))["pubkeyacceptedalgorithms"].split(",")
        )

    def _with_only(self, is_kept: Callable[[config.Directive], bool]) -> dict[str, str]:
        keywords = {"hostkey", "pubkeyacceptedalgorithms", *map(str.lower, TRANSPORT)}
        given = [each for each in self.directives() if each.keyword in keywords and not each.match]
        with tempfile.NamedTemporaryFile("w", prefix="gpusec-sshd-") as file:
            file.writelines(f"{each.keyword} {each.value}\n" for each in given if is_kept(each))
            file.flush()
            return self._ask(file.name)

    @functools.cached_property
    def offered(self) -> dict[str, str]:
        """The algorithms that it would offer without our files: the site's choice, the crypto policy's or its own."""
        return self._with_only(lambda each: not paths.is_ours(each.file))

    @functools.cached_property
    def built_in(self) -> dict[str, str]:
        """Those that it would offer if nothing chose any."""
        return self._with_only(lambda each: each.keyword == "hostkey")

    def pid_file(self) -> str:
        given = (each.value for each in (*self.options, *self.directives()) if each.keyword == "pidfile")
        return next(given, "/run/sshd.pid")

    def pid_file_time(self) -> float | None:
        """A reload keeps the process, but writes its pid file again."""
        path = self.pid_file()
        info = self.host.stat(path) if self.process and self.host.value(path) == str(self.process.pid) else None
        return info.st_mtime if info else None

    def unread_files(self) -> list[str]:
        """Files that changed after the listener last read them. With no listener, each login reads them anew."""
        if not self.process:
            return []
        loaded = max(self.process.started(), self.pid_file_time() or 0)
        files = dict.fromkeys([self.config_path, *(each.file for each in self.directives())])
        return [file for file in files if (changed := self.host.stat(file)) and changed.st_ctime > loaded]

    def why_not_to_reload(self) -> str | None:
        unread = [file for file in self.unread_files() if not paths.is_ours(file)]
        edit = next((each for each in self.directives() if each.file in unread and config.can_shut_out(each)), None)
        if not edit:
            return None
        return (
            f"{edit.file} changed after sshd last read it, and its {edit.keyword} could shut you out with no way to undo that. "
            "Reload sshd yourself while you keep a login open, then run again."
        )

    def include_of_drop_ins(self) -> config.Directive | None:
        """sshd takes the first value that it reads, so ours must be included before any setting."""
        first = next(iter(self.directives()), None)
        patterns = config.patterns_of(first.value) if first and first.keyword == "include" else []
        return first if any(fnmatch.fnmatch(paths.LOGINS, each) for each in patterns) else None

    def drop_ins_ahead(self) -> list[str]:
        """The site's files that this Include reads before ours, such as 00-cis.conf."""
        include = self.include_of_drop_ins()
        files = config.included(self.host, include.value, also=paths.LOGINS) if include else []
        ahead = itertools.takewhile(lambda path: path != paths.LOGINS, files)
        # No Include of ours can get ahead of a file that it matches.
        return [path for path in ahead if not fnmatch.fnmatch(path, paths.DROP_INS) and config.read(self.host, path)]
