"""Who holds what amounts to root with no sudo rule: a group, the disk, or a file that root obeys."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ..._core.access import accounts as local
from ..._core.host import Host
from ..._core.permissions import READ
from . import root_programs
from .everyone import Everyone
from .sudoers_words import SudoersWords

# Each gives the disks, or a daemon that mounts them for its client.
GROUPS = ("disk", "lxd", "incus-admin", "libvirt")
OBEYED = (
    *("/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow", "/etc/nsswitch.conf", "/etc/sudo.conf"),
    *("/etc/crontab", "/etc/ld.so.preload", "/etc/ld.so.conf", "/etc/environment", "/etc/profile"),
    *("/etc/bash.bashrc", "/etc/bashrc", "/root/.bashrc", "/root/.profile", "/root/.bash_profile"),
    *("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"),
)
OBEYED_FOLDERS = (
    *("pam.d", "cron.d", "cron.hourly", "cron.daily", "profile.d", "ld.so.conf.d", "systemd/system"),
    *("udev/rules.d", "modprobe.d", "apt/apt.conf.d"),
)


def _obeyed(host: Host) -> Iterator[str]:
    yield from OBEYED
    for folder in (f"/etc/{name}" for name in OBEYED_FOLDERS):
        yield folder
        for path in (f"{folder}/{name}" for name in host.names(folder) or ()):
            yield from [path, *(f"{path}/{name}" for name in (host.names(path) or () if path.endswith(".d") else ()))]


def _by_group(everyone: Everyone, words: SudoersWords) -> Iterator[tuple[str, str]]:
    has_rules = {row[0] for row in everyone.local_groups if {f"%{row[0]}", f"%#{row[2]}"} & words.places.keys()}
    shadow = local.rows(everyone.host, "/etc/gshadow", 4) if everyone.host.exists("/etc/gshadow") else []
    # gpasswd and newgrp heed this file.
    joiners = {row[0]: {*row[2].split(","), *row[3].split(",")} - {""} for row in shadow}
    for group in (*GROUPS, *sorted(has_rules)):
        holders = {
            **dict.fromkeys(sorted(joiners.get(group, ())), f"can join group {group}"),
            **everyone.permissions.group(group),
        }
        if group in GROUPS:
            yield from holders.items()
        elif holders:
            # sudo lists what an account's entry gives, but heeds the groups that its caller really has.
            members = {name for gid in everyone.gids(group) for name in everyone.members(gid)}
            yield from (
                (name, f"holds or can join group {group}, which has sudo rules")
                for name in holders
                if name not in members
            )


def routes(host: Host, everyone: Everyone, words: SudoersWords, declared: list[str], rules: set[str]) -> dict[str, str]:
    """By account, one way."""
    found = dict(_by_group(everyone, words))
    device = os.stat(host.path("/etc")).st_dev
    readers = everyone.permissions.users(f"/dev/block/{os.major(device)}:{os.minor(device)}", READ)
    found.update({name: f"can open the root disk, {how}" for name, how in readers.items()})
    programs = [each.split()[0] for each in declared if each.startswith("/")]
    programs += [
        *root_programs.of_sudo(host, sorted(rules)),
        *root_programs.of_cron(host),
        *root_programs.of_services(host),
    ]
    for path, writers in everyone.permissions.writable([*_obeyed(host), *words.files, *programs]):
        found.update({name: f"can change {path}, {how}" for name, how in writers.items() if name not in found})
    return found
