"""Evidence on accounts, groups and sudo."""

from __future__ import annotations

import contextlib
import grp
import os
import re
from typing import Any

from ..._core.access import accounts as local
from ..._core.access import sudo_rights, sudoers
from ..._core.access.entry import Entrance
from ..._core.access.offboarded import Offboarded
from ..._core.host import Host, Unreadable
from ..._core.observe import Probes
from ..._core.ssh.daemon import Sshd
from .evidence import Accounts, Entry

MOST_SUDO_QUERIES = 100


def _members(host: Host, group: str) -> list[str]:
    """Those of a group, with the accounts whose primary group it is, and the directory's."""
    names = set(local.local_groups(host).get(group, ()))
    with contextlib.suppress(KeyError):
        entry = grp.getgrnam(group) if host.root == "/" else None
        if entry:
            names.update(
                entry.gr_mem, (each.name for each in local.local_accounts(host).values() if each.gid == entry.gr_gid)
            )
    return sorted(names)


def accounts(host: Host, _policy: dict[str, Any]) -> Accounts:
    shadow, offboarded = local.shadow(host), Offboarded.read(host)
    people = [
        account.name
        for account in local.local_accounts(host).values()
        if account.has_shell
        and (account.uid >= local.FIRST_USER_ID or (account.uid == 0 and account.name != "root"))
        and not local.is_expired(shadow.get(account.name, local.Shadow()).expires)
    ]
    return {
        "able_to_log_in": people,
        "groups": {group: _members(host, group) for group in ("docker", *local.ROLE_GROUPS.values())},
        "offboarded": {"people": offboarded.people, "keys": offboarded.keys},
    }


def _named_by_the_site(host: Host) -> set[str]:
    """Every account that the site's own sudo files could mean, by its name or by a group's."""
    files = ["/etc/sudoers", *(f"/etc/sudoers.d/{name}" for name in host.names("/etc/sudoers.d") or ())]
    text = "\n".join(
        host.read(path) or "" for path in files if path != sudoers.FILE and os.path.isfile(host.path(path))
    )
    text = re.sub(r"(?m)^\s*#.*", "", text)
    groups = set(re.findall(r"%([\w.-]+)", text))
    return set(re.findall(r"[\w.-]+", text)) | {name for group in groups for name in _members(host, group)}


def sudo(host: Host, policy: dict[str, Any]) -> dict[str, list[str]]:
    """What sudo itself lists, for each sample of a role and for each account that the site's files may mean."""
    if not policy["roster_names"] or not host.which("sudo"):
        return {}
    named = _named_by_the_site(host)
    users = list(dict.fromkeys([*policy["sample_users"], *(name for name in policy["roster_names"] if name in named)]))
    if len(users) > MOST_SUDO_QUERIES:
        raise Unreadable(
            f"the site's own sudo rules may apply to more than {MOST_SUDO_QUERIES} of the roster's accounts"
        )
    declared = policy["declared"]
    return {
        user: [sudo_rights.without_arguments(rule, declared) for rule in rights.rules]
        for user in users
        if (rights := sudo_rights.ask(host, user))
    }


def entry(host: Host, policy: dict[str, Any]) -> Entry:
    wanted = policy["entrants"]
    sshd = Sshd(host) if wanted["admins"] or wanted["break_glass"] else None
    if not sshd or not sshd.is_present():
        return {"has_sshd": not sshd, "admins": {}, "break_glass": {}}
    return {"has_sshd": True, **Entrance(sshd, wanted).survey()}


PROBES: Probes = {"accounts": accounts, "sudo": sudo, "entry": entry}
