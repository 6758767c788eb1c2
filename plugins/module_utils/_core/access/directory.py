"""The site's directory: whether it answers, and the groups of it that the policy gives a role."""

from __future__ import annotations

import grp
import json
import os
import sys
from collections.abc import Iterable
from typing import NamedTuple

from .. import records
from ..deferred import STATE_FOLDER
from ..enforcement import Enforcement, Refused
from ..host import Host, Unreadable
from . import accounts as local
from . import sssd

RECORD = f"{STATE_FOLDER}/directory-groups.json"
# Sources in nsswitch.conf that are files of the host's own.
LOCAL_SOURCES = {"files", "compat", "altfiles", "extrausers", "db", "cache", "cache_oslogin", "mymachines"}
WHEN_BACK = "Run again when the directory is back, or take one that is no longer used out of nsswitch.conf"
# getent exits alike for "not found" and "unavailable", so the module itself is asked. It may hang or crash.
ASK_MODULE = """
import ctypes as c, sys
try:
    ask = getattr(c.CDLL(f"libnss_{sys.argv[1]}.so.2"), f"_nss_{sys.argv[1]}_getpwnam_r")
except OSError:
    sys.exit()
entry, room = c.create_string_buffer(256), c.create_string_buffer(1 << 16)
sys.exit(ask(b"gpusec-nobody", entry, room, c.c_size_t(len(room)), c.byref(c.c_int())) < 0)
"""


class Group(NamedTuple):
    name: str
    gid: int
    # Those whose primary group it is are not among them.
    members: list[str]


def sources(host: Host) -> list[str]:
    """Those of accounts, also behind a `+` line or SSSD's proxy. Installing SSSD's library is enough to have it named."""
    named = local.sources(host, "passwd")
    if "compat" in named and any(row[0].startswith("+") for row in local.rows(host, "/etc/passwd", 1)):
        named |= local.sources(host, "passwd_compat") or {"nis"}
    if "sss" in named:
        named |= sssd.proxied_sources(host)
    return sorted(each for each in named - LOCAL_SOURCES if each != "sss" or sssd.remote_domains(host))


def _why_module_is_silent(host: Host, source: str) -> str | None:
    done = host.run([sys.executable, "-I", "-S", "-c", ASK_MODULE, source], label=f"the source {source}")
    return f"the source {source} of nsswitch.conf is unavailable" if done.status else None


def why_silent(host: Host) -> str | None:
    """Why "no such account" is not to be believed now, if it is not."""
    try:
        causes = (
            sssd.why_silent(host) if each == "sss" else _why_module_is_silent(host, each) for each in sources(host)
        )
        return next(filter(None, causes), None)
    except Unreadable as error:
        return str(error)


def group(name: str) -> Group | None:
    try:
        entry = grp.getgrnam(name)
    except KeyError:
        return None
    return Group(entry.gr_name, entry.gr_gid, entry.gr_mem)


def is_member(account: local.Account, names: Iterable[str]) -> bool:
    """By the account's own list, as sshd and sudo decide."""
    gids = {each.gid for each in map(group, names) if each}
    return bool(gids) and not gids.isdisjoint(os.getgrouplist(account.name, account.gid))


def known_gids(host: Host, names: Iterable[str]) -> dict[str, int]:
    """As the directory gives them, or else as it last did."""
    if not (names := list(names)):
        return {}
    last = (records.read(host, RECORD, ["gids"], "Delete it, and run harden") or {"gids": {}})["gids"]
    found = {name: known.gid if (known := group(name)) else last.get(name) for name in names}
    return {name: int(gid) for name, gid in found.items() if gid is not None}


def vetted_gids(host: Host, names: list[str]) -> dict[str, int]:
    """Refuses a group that would admit nobody, or others than are meant."""
    gids, in_files = known_gids(host, names), local.local_groups(host)
    for name in names:
        found = group(name)
        if found and found.name != name:
            raise Refused(f"gpusec_groups has {name}, which this host calls {found.name}. sshd needs that spelling.")
        if name in in_files:
            raise Refused(
                f"gpusec_groups has {name}, which is a local group on this host. Name a group of the directory, "
                "and put local accounts in gpusec_people."
            )
        if not found and not (silence := why_silent(host)):
            raise Refused(f"gpusec_groups has {name}, and this host knows no such group: see `getent group`.")
        if name not in gids:
            raise Refused(f"The group {name} of gpusec_groups cannot be looked up, since {silence}. {WHEN_BACK}.")
    return gids


def remember_gids(run: Enforcement, names: list[str]) -> None:
    """So that a run during an outage takes nothing from the members."""
    if gids := vetted_gids(run.host, names) if names else {}:
        run.write(RECORD, json.dumps({"schema_version": 1, "gids": gids}, indent=1) + "\n", 0o644, show=False)
    else:
        run.remove(RECORD)
