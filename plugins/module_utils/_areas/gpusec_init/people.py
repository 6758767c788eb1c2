"""Who logs in to a host now, and with what."""

from __future__ import annotations

import contextlib
import grp
import os
import re
import time
from typing import TypedDict

from ..._core.access import accounts as local
from ..._core.access import presence, sudo_rights
from ..._core.access.entry import ANYWHERE
from ..._core.host import Host, Unreadable
from ..._core.processes import is_person
from ..._core.ssh import admission, keys
from ..._core.ssh.daemon import STRANGER, Sshd

DAYS = 30
MOST_LOG_LINES = 50_000


class Account(TypedDict):
    uid: int
    is_person: bool
    is_local: bool
    # It has logged in lately, or is at work.
    is_active: bool
    is_kept_out: bool
    has_password: bool
    directory_groups: list[str]


def _logged_in_lately(host: Host) -> set[str]:
    if not host.which("journalctl"):
        return set()
    # Any user can log under sshd's name, but not as root.
    senders = ["_UID=0", *(f"SYSLOG_IDENTIFIER={name}" for name in presence.SSH_PROGRAMS)]
    said = host.run(["journalctl", "--output=cat", f"--since=-{DAYS}d", f"--lines={MOST_LOG_LINES}", *senders]).stdout
    return set(re.findall(r"(?m)^Accepted \S+ for (\S+) from ", said))


def _directory_groups(account: local.Account, in_files: dict[str, list[str]]) -> list[str]:
    """The primary group, which is often everybody's, counts only for an account that has no other."""
    named = {}
    for gid in os.getgrouplist(account.name, account.gid):
        with contextlib.suppress(KeyError):
            named[grp.getgrgid(gid).gr_name] = gid
    names = sorted(named.keys() - {account.name, *in_files})
    return [name for name in names if named[name] != account.gid] or names


def _is_kept_out(host: Host, account: local.Account, entry: local.Shadow, ssh: admission.Settings) -> bool:
    """A site locks a leaver's password, or takes them off sshd's list, and leaves the rest."""
    return entry.hash.startswith("!$") or bool(
        admission.list_refusal(host, ssh, account.name, admission.Origin(ANYWHERE, ANYWHERE))
    )


def accounts(host: Host, login: str, ssh: admission.Settings) -> dict[str, Account]:
    """The active ones come first. A directory's others are not listed, since they may be a whole university."""
    in_files, groups, shadow = local.local_accounts(host), local.local_groups(host), local.shadow(host)
    at_work = presence.at_work(host)
    arrived = {login, *_logged_in_lately(host), *(name for name, work in at_work.items() if work.addresses)}
    found: dict[str, Account] = {}
    for name in dict.fromkeys([*sorted(arrived), *at_work, *in_files]):
        account, entry = in_files.get(name) or local.look_up(name), shadow.get(name, local.Shadow())
        if account and account.has_shell and not local.is_expired(entry.expires):
            is_active = name in arrived or (name in at_work and is_person(account.uid))
            found[name] = {
                "uid": account.uid,
                "is_person": is_person(account.uid),
                "is_local": name in in_files,
                "is_active": is_active,
                "is_kept_out": name not in at_work and _is_kept_out(host, account, entry, ssh),
                "has_password": entry.has_password,
                "directory_groups": [] if name in in_files else _directory_groups(account, groups),
            }
    return found


def ssh_settings(host: Host) -> admission.Settings:
    sshd = Sshd(host)
    return sshd.settings(STRANGER, ANYWHERE) if sshd.is_present() else {}


def shell_keys(host: Host, login: str, ssh: admission.Settings) -> dict[str, list[str]]:
    """For each local account that has any key, and `login`. One that is held to a command or to addresses would lose that in a roster."""
    setting, found = ssh.get("authorizedkeysfile", "none"), {}
    for account in filter(None, {*local.local_accounts(host).values(), local.look_up(login)}):
        # A home on NFS may be closed to root.
        with contextlib.suppress(Unreadable):
            texts = (admission.read_plain_file(host, path) for path in admission.files_of(setting, account))
            # The roster holds Ansible's account to its addresses again.
            barred = {"command", "cert-authority", *["from"] * (account.name != login)}
            if held := [key for key in keys.parse_file("\n".join(texts)) if admission.options_admit(key.options, None)]:
                found[account.name] = [
                    key._replace(comment="").line for key in held if barred.isdisjoint(keys.options_of(key.options))
                ]
    return found


def admins(host: Host, names: list[str]) -> list[str]:
    """Those who may run everything as root, as far as one tool's time limit allows to ask."""
    deadline, found = time.monotonic() + host.timeout, []
    for name in names if host.which("sudo") else ():
        rights = sudo_rights.ask(host, name) if time.monotonic() < deadline else None
        if rights and sudo_rights.tags_of_all(rights) is not None:
            found.append(name)
    return found
