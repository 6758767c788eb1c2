"""Slurm as this host has it: its daemons, and the files that they really read."""

from __future__ import annotations

import functools
import glob
import itertools
import os
import posixpath
import re
from collections.abc import Iterator

from ..._core import schedulers, systemd
from ..._core.host import Host, Unreadable
from ..._core.processes import Process, list_processes

DAEMONS = ("slurmd", "slurmctld", "slurmdbd", "sackd", "slurmrestd", "munged")
# Where a node with no files of its own keeps the controller's.
CACHE = "/run/slurm/conf/slurm.conf"
USUAL = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/usr/local/etc/slurm.conf")
MAX_DEPTH, MOST_NAMES = 16, 200_000
Line = dict[str, str]


def expand(names: str) -> list[str]:
    """Slurm's ranges, such as /dev/nvidia[0-3],/dev/x."""

    def numbers(ranges: str) -> Iterator[str]:
        for first, last in re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", ranges):
            yield from (str(each).zfill(len(first)) for each in range(int(first), int(last or first) + 1)[:MOST_NAMES])

    def one(name: str) -> Iterator[str]:
        parts = [list(numbers(part)) if index % 2 else [part] for index, part in enumerate(re.split(r"[\[\]]", name))]
        return map("".join, itertools.product(*parts))

    found = itertools.chain.from_iterable(map(one, re.findall(r"(?:\[[^\]]*\]|[^,\[])+", names)))
    return list(itertools.islice(found, MOST_NAMES))


class Installation:
    def __init__(self, host: Host, processes: list[Process] | None = None) -> None:
        self.host = host
        self.processes = [
            each for each in (list_processes(host) if processes is None else processes) if each.name in DAEMONS
        ]
        self.slurmd = next((each for each in self.processes if each.name == "slurmd" and each.uid() == 0), None)
        self.is_node = bool(self.slurmd) or systemd.starts_at_boot(host, "slurmd.service")
        # Every file that has been read, includes too.
        self.files: list[str] = []
        self.included_folders: list[str] = []

    def afresh(self) -> Installation:
        """For a reader that needs to know which files its own answer rests on."""
        return Installation(self.host, self.processes)

    def daemon(self, name: str) -> Process | None:
        return next((each for each in self.processes if each.name == name and not each.container()), None)

    @functools.cached_property
    def setup(self) -> schedulers.Slurmd:
        return schedulers.slurmd_setup(self.host, self.slurmd) if self.is_node else schedulers.Slurmd(None, None, None)

    @functools.cached_property
    def path(self) -> str | None:
        """Of slurm.conf."""
        if self.slurmd and self.slurmd.container():
            raise Unreadable("slurmd runs in a container, whose files are not read")
        if self.slurmd and any(each.startswith("--conf-server") for each in self.slurmd.arguments()):
            return CACHE if self.host.exists(CACHE) else None
        programs = [self.setup.program, *(each.program() for each in self.processes if each.name != "munged")]
        prefixes = [posixpath.dirname(posixpath.dirname(each)) for each in programs if each]
        named = (each.environment().get("SLURM_CONF") for each in self.processes if each.name == "slurmctld")
        places = [self.setup.config, *named, *(f"{each}/etc/slurm.conf" for each in prefixes), *USUAL, CACHE]
        return next((each for each in places if each and self.host.exists(each)), None)

    @property
    def is_present(self) -> bool:
        return self.is_node or any(each.name != "munged" for each in self.processes) or bool(self.path)

    @property
    def folder(self) -> str:
        if not self.path:
            raise Unreadable("the slurm.conf that this host runs with was not found")
        return posixpath.dirname(self.path)

    def beside(self, name: str) -> str:
        return posixpath.join(self.folder, name)

    def matches(self, pattern: str) -> list[str]:
        return sorted(
            "/" + os.path.relpath(each, self.host.root) for each in glob.glob(self.host.path(self.beside(pattern)))
        )

    def words(self, path: str, depth: int = 0, cluster: str = "") -> Iterator[list[str]]:
        """Of each line, with included files in their place."""
        if depth > MAX_DEPTH:
            raise Unreadable(f"{path} is included more than {MAX_DEPTH} deep")
        if (text := self.host.read(path)) is None:
            return
        self.files.append(path)
        for line in re.sub(r"\\[ \t\r]*\n", "", re.sub(r"(?<!\\)#.*", "", text)).split("\n"):
            words = re.findall(r'(?:"[^"]*"|\S)+', re.sub(r"\s*=\s*", "=", line))
            if words[1:] and words[0].lower() == "include":
                self.included_folders += [posixpath.dirname(self.beside(words[1]))] * glob.has_magic(words[1])
                for each in self.matches(words[1].replace("%c", cluster)):
                    yield from self.words(each, depth + 1, cluster)
            elif words:
                cluster = words[0].partition("=")[2].lower() if words[0].lower().startswith("clustername=") else cluster
                yield words

    def lines(self, path: str) -> list[Line]:
        """Names are in lower case. Values may be passwords."""
        split = ([word.partition("=") for word in words] for words in self.words(path))
        return [{name.lower(): value.strip('"') for name, _equals, value in each} for each in split]

    @functools.cached_property
    def _settings(self) -> list[Line]:
        path = self.beside(posixpath.basename(self.path or ""))
        return [each for each in self.lines(path) if not {"nodename", "partitionname", "downnodes"} & each.keys()]

    def values(self, name: str) -> list[str]:
        """In the host's own slurm.conf, which is what slurmd goes by where it differs from the controller's."""
        return [each[name.lower()] for each in self._settings if each.get(name.lower())]

    def value(self, name: str, default: str = "") -> str:
        return next(reversed(self.values(name)), default)

    def options(self, name: str) -> list[str]:
        return [each for each in self.value(name).lower().split(",") if each]

    def controller(self) -> dict[str, str]:
        """The settings that slurmctld runs with."""
        return schedulers.slurm_says(self.host, self.slurmd, "config")

    @property
    def account(self) -> str:
        return self.value("SlurmUser", "root")

    def node_names(self) -> list[str]:
        return [each.name for each in schedulers.slurm_nodes(self.host, self.slurmd)]

    def unread(self, paths: list[str]) -> list[str]:
        """Those that have changed since slurmd started. It writes its cache itself."""
        if not self.slurmd or self.path == CACHE:
            return []
        started = self.slurmd.started()
        return [each for each in dict.fromkeys(paths) if (info := self.host.stat(each)) and info.st_mtime > started]

    def gpus(self) -> list[list[str]]:
        """The device files of each GPU, by Slurm's number for it. slurmd is asked, since it may detect them itself."""
        # With no file named, a node that has none would wait for a controller for ever.
        config = f"SLURM_CONF={self.beside(posixpath.basename(self.path or ''))}"
        # It goes by the name that it is called with, and Debian's file is slurmd-wlm.
        program = self.host.which(posixpath.join(posixpath.dirname(self.setup.program or ""), "slurmd")) or "slurmd"
        node = ["-N", self.setup.node] if self.setup.node else []
        done = self.host.run(["env", config, program, "-G", *node], label="slurmd -G")
        if done.status:
            raise Unreadable(f"slurmd -G exited {done.status}: {done.complaint}")
        found = []
        for count, names in re.findall(r"Gres Name=gpu .*?\bCount=(\d+) .*?\bFile=(/\S+)", done.stdout + done.stderr):
            # A MIG instance is one GPU of several files.
            found += [expand(names)] if count == "1" else [[each] for each in expand(names)]
        return found
