"""The modules to block, whether each can be loaded, and whether the host needs it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..._core import kernels, modprobe
from ..._core.host import Host, Unreadable
from ..._core.systemd import drop_ins
from ..._core.text import pairs
from .evidence import Module

# Whatever uses one of these holds a reference to it, so one with none can be unloaded.
COUNTED = (
    *("algif_aead", "dccp", "rds", "n_hdlc", "n_gsm", "appletalk", "ax25", "netrom", "rose", "x25"),
    *("cramfs", "freevxfs", "jffs2", "hfs", "hfsplus"),
)
IPSEC = ("swanctl", "ipsec", "charon-systemd")
# These can carry a tunnel or a rule, or wait for a peer, with no reference held. Each has the programs that will ask for it.
UNCOUNTED: dict[str, tuple[str, ...]] = {
    "esp4": IPSEC,
    "esp6": IPSEC,
    "rxrpc": ("aklog-kafs",),
    "sctp": ("corosync",),
    "tipc": (),
    "atm": (),
    "can": (),
    "ip6_tunnel": (),
    "openvswitch": ("ovs-vsctl",),
    "act_pedit": ("ovs-vsctl",),
}
BOOT_LISTS = [f"{top}/modules-load.d" for top in ("/etc", "/run", "/usr/local/lib", "/usr/lib")]
DOES_NOTHING = re.compile(r"install (/usr)?(/bin/)?(false|true)")


class Loaded(NamedTuple):
    # "-" in a kernel that cannot unload.
    references: str
    holders: list[str]


def normal(name: str) -> str:
    return name.replace("-", "_")


def chosen(settings: Mapping[str, Any]) -> list[str]:
    names = {*COUNTED, *UNCOUNTED, *map(normal, settings["extra_modules"])}
    return sorted(names - {*map(normal, settings["allowed_modules"])})


def _names_in(paths: Iterable[str]) -> set[str]:
    return {normal(os.path.basename(path).partition(".ko")[0]) for path in paths}


class Survey:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.options = (host.read("/proc/cmdline") or "").split()
        rows = (line.split() for line in (host.read("/proc/modules") or "").splitlines())
        self.loaded = {row[0]: Loaded(row[2], re.findall(r"(?<![\[\w])\w+", row[3])) for row in rows if row[3:]}
        listed = host.read(f"/lib/modules/{kernels.running(host)}/modules.builtin")
        self.built_in = None if listed is None else _names_in(listed.split())
        self.at_boot = {normal(name): "the kernel's command line" for name in self._option(r"(rd\.)?modules[-_]load")}
        for path in ["/etc/modules", *drop_ins(host, BOOT_LISTS)]:
            self.at_boot.update({normal(name): path for name in re.findall(r"(?m)^\s*([\w-]+)", host.read(path) or "")})

        self.needed_by = self._dependencies() if self.at_boot else {}
        self.own_commands = self._own_commands()

    def _dependencies(self) -> dict[str, str]:
        """For each module that one of those at boot cannot do without, that one."""
        listing = self.host.read(f"/lib/modules/{kernels.running(self.host)}/modules.dep") or ""
        rows = ((_names_in([path]).pop(), needs) for path, needs in pairs(listing).items() if needs)
        return {need: name for name, needs in rows if name in self.at_boot for need in _names_in(needs.split())}

    def _own_commands(self) -> dict[str, str]:
        """By module, a file that has modprobe run something for it, other than to refuse it."""
        found = {}
        for path in drop_ins(self.host, modprobe.FOLDERS):
            for name, command in re.findall(r"(?m)^\s*install\s+(\S+)\s+([^#\n]*)", self.host.read(path) or ""):
                if not DOES_NOTHING.fullmatch(f"install {command.strip()}"):
                    found[normal(name)] = path
        return found

    def _option(self, name: str) -> list[str]:
        given = (word.partition("=") for word in self.options)
        return [each for key, _sign, value in given if re.fullmatch(name, key) for each in value.split(",")]

    def use(self, name: str) -> str | None:
        if found := self.loaded.get(name):
            if found.holders:
                return f"the module {found.holders[0]} uses it"
            if found.references != "0" or name not in COUNTED:
                return "it is in use" if found.references not in ("0", "-") else "it is loaded, and may be in use"
        if name in self.at_boot:
            return f"{self.at_boot[name]} loads it at boot"
        if user := self.needed_by.get(name):
            return f"{user} needs it, and {self.at_boot[user]} loads that at boot"
        if name in self.own_commands:
            return f"{self.own_commands[name]} has an install command of its own for it"
        program = next((each for each in UNCOUNTED.get(name, ()) if self.host.which(each)), None)
        return program and f"{program} is installed"

    def _by_modprobe(self, name: str) -> str:
        done = self.host.run(["modprobe", "--show-depends", name])
        if done.status:
            if "not found" in done.stderr:
                return "absent"
            raise Unreadable(f"modprobe cannot describe {name}: {done.complaint}")
        steps = [" ".join(line.split()) for line in done.stdout.splitlines()]
        # What it depends on is listed too. A `softdep` makes modprobe pass over an `install`.
        is_inserted = name in _names_in(step.split()[1] for step in steps if step.startswith("insmod "))
        return "blocked" if steps and not is_inserted and DOES_NOTHING.fullmatch(steps[-1]) else "loadable"

    def state(self, name: str) -> str:
        if name in self.loaded:
            return "loaded"
        if self.built_in is None:
            raise Unreadable(f"/lib/modules/{kernels.running(self.host)} does not list what is built into the kernel")
        if name in self.built_in:
            return "switched_off" if f"{name}_init" in self._option("initcall_blacklist") else "built_in"
        if self.host.value("/proc/sys/kernel/modules_disabled") == "1":
            return "blocked"
        return self._by_modprobe(name)


def observe(host: Host, settings: Mapping[str, Any]) -> dict[str, Module]:
    survey = Survey(host)
    return {name: {"state": survey.state(name), "use": survey.use(name)} for name in chosen(settings)}
