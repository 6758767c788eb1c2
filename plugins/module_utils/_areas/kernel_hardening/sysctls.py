"""The sysctls that cost GPU work nothing, and what the host's files make of them."""

from __future__ import annotations

import re
from collections.abc import Collection, Container
from fnmatch import fnmatchcase
from typing import NamedTuple

from ..._core.host import Host, Unreadable
from ..._core.systemd import drop_ins
from .evidence import Sysctl

# The last value wins. So any other file has its way over the first of these, and the second overrules a package's.
FIRST, LAST = "/etc/sysctl.d/00-gpusec.conf", "/etc/sysctl.d/zz-gpusec.conf"
# `sysctl --system` reads it, and the boot only where a link in sysctl.d leads to it.
LEGACY = "/etc/sysctl.conf"
FOLDERS = [f"{top}/sysctl.d" for top in ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")]


class Rule(NamedTuple):
    wanted: int
    safe: Container[int]


RULES = {
    "kernel.kptr_restrict": Rule(1, (1, 2)),
    "kernel.dmesg_restrict": Rule(1, (1,)),
    # 1 could not be undone without a reboot.
    "kernel.unprivileged_bpf_disabled": Rule(2, (1, 2)),
    "kernel.randomize_va_space": Rule(2, (2,)),
    "vm.mmap_min_addr": Rule(32768, range(32768, 1 << 63)),
    "vm.unprivileged_userfaultfd": Rule(0, (0,)),
    "dev.tty.ldisc_autoload": Rule(0, (0,)),
    "dev.tty.legacy_tiocsti": Rule(0, (0,)),
    "fs.protected_symlinks": Rule(1, (1,)),
    "fs.protected_hardlinks": Rule(1, (1,)),
    "fs.protected_fifos": Rule(1, (1, 2)),
    "fs.protected_regular": Rule(1, (1, 2)),
    # With 2, only root can read the dump of a setuid program.
    "fs.suid_dumpable": Rule(0, (0, 2)),
}


class Assignment(NamedTuple):
    value: str
    source: str

    @property
    def is_the_sites(self) -> bool:
        return self.source.startswith(("/etc/", "/run/", "/usr/local/"))

    @property
    def number(self) -> int | None:
        """As the kernel reads one."""
        try:
            return int(self.value, 8) if re.fullmatch("0[0-7]+", self.value) else int(self.value, 0)
        except ValueError:
            return None


def path_of(name: str) -> str:
    return "/proc/sys/" + name.replace(".", "/")


def at_boot(host: Host, names: Collection[str], without: Collection[str] = ()) -> dict[str, Assignment]:
    return assigned(host, names, [path for path in drop_ins(host, FOLDERS) if path not in without])


def assigned(host: Host, names: Collection[str], paths: list[str]) -> dict[str, Assignment]:
    """The last word on each, as systemd-sysctl has it: a pattern counts only where no file gives the name itself."""
    exact: dict[str, Assignment] = {}
    by_pattern: dict[str, Assignment] = {}
    for path in paths:
        text = host.read(path) or ""
        for written, value in re.findall(r"(?m)^[ \t]*-?/?([^\s#;=]+)[ \t]*=(.*)$", text):
            key = written.replace("/", ".")
            for name in (name for name in names if fnmatchcase(name, key)):
                (exact if name == key else by_pattern)[name] = Assignment(value.strip(), path)
    return {**by_pattern, **exact}


def in_force(host: Host, skipped: Collection[str]) -> dict[str, int]:
    """Those that this kernel has."""
    host.required_names("/proc/sys/kernel")
    found = {name: host.value(path_of(name)) for name in RULES if name not in skipped}
    try:
        return {name: int(value) for name, value in found.items() if value is not None}
    except ValueError as error:
        raise Unreadable(f"/proc/sys has something other than a number: {error}") from error


def observe(host: Host, skipped: Collection[str]) -> dict[str, Sysctl]:
    values = in_force(host, skipped)
    coming = at_boot(host, values)
    return {
        name: {
            "value": value,
            "at_boot": coming[name].number if name in coming else None,
            "source": coming[name].source if name in coming else None,
        }
        for name, value in values.items()
    }
