"""Giving the roster its accounts, groups and sudo rules."""

from __future__ import annotations

import shlex
from typing import Any

from ..._core.access import accounts as local
from ..._core.access import directory, sudoers
from ..._core.access.accounts import Roster
from ..._core.access.fitting import vetted_rules, why_not_to_make
from ..._core.access.offboarded import Offboarded
from ..._core.enforcement import Refused
from ..._core.guard.transaction import Guarded
from ..._core.text import some
from .edits import modify, set_members, set_password

# Kinds in the record for `undo`. The second says that no earlier release has applied the role.
MADE_ACCOUNT, FROM_THE_START = "made account", "whole record"


def _create_groups(guard: Guarded, groups: list[str]) -> None:
    missing = [group for group in groups if not directory.group(group)]
    if silence := missing and directory.why_silent(guard.host):
        raise Refused(
            f"The group {missing[0]} is not made while {silence}: it could hide the directory's. {directory.WHEN_BACK}."
        )
    for group in missing:
        guard.require_proof()
        guard.run.keep("made group", group, False, True)
        guard.run.run(["groupadd", "--system", group])


def _less_the_unknown(guard: Guarded, roster: Roster) -> Roster:
    """While the directory is down, those with no account wait, and keep the groups that they have."""
    if not (silence := why_not_to_make(guard.host, roster)):
        return roster
    absent = [each["name"] for each in roster if not local.find(guard.host, each["name"])]
    why = f"{silence}, and a local account could hide the directory's. {directory.WHEN_BACK}"
    guard.run.note("left_out", f"make the account {some(absent)}", why)
    return [each for each in roster if each["name"] not in absent]


def _create(guard: Guarded, roster: Roster) -> None:
    """Not undone by a revert: a new account has no password and no key, and deleting one could lose files."""
    in_files = local.local_accounts(guard.host)
    # Fixed ids first, so that no other account is handed one of them.
    for account in sorted(roster, key=lambda each: each["uid"] is None):
        if account["name"] not in in_files and not local.look_up(account["name"]):
            guard.require_proof()
            options = ["--uid", str(account["uid"])] if account["uid"] is not None else []
            options += ["--no-user-group"] if directory.group(account["name"]) else []
            # An aged password stops key logins too, and nobody has one to change.
            options += ["--key", "PASS_MAX_DAYS=-1", "--inactive", "-1"]
            guard.run.keep(MADE_ACCOUNT, account["name"], False, True)
            # "*" matches no password. The usual "!" would make sshd without PAM refuse keys too.
            guard.run.run(
                ["useradd", "--create-home", "--shell", "/bin/bash", "--password", "*", *options, account["name"]]
            )


def _set_groups(guard: Guarded, roster: Roster, device_group: str, absent: set[str]) -> None:
    present = local.local_groups(guard.host)
    members = {
        group: [each["name"] for each in roster if group in local.groups_for(each)]
        for group in local.ROLE_GROUPS.values()
    }
    everyone = local.ROLE_GROUPS["user"]
    # The device group is shared, so only those who got in through the roster leave with it.
    listed = set(present.get(everyone, []))
    others = [name for name in present.get(device_group, []) if name not in listed]
    members.setdefault(device_group, list(dict.fromkeys([*others, *members[everyone]])))
    for group, names in members.items():
        if group in present or guard.run.check_mode:
            held = present.get(group, [])
            set_members(guard, group, held, [name for name in names if name not in absent or name in held])
        else:
            guard.run.note("left_out", f"set the members of {group}", "the group comes from the site's directory")


def _set_shadow(guard: Guarded, roster: Roster) -> None:
    shadow = local.shadow(guard.host)
    for account in (each for each in roster if each["name"] in shadow):
        name, wanted, entry = account["name"], account["password_hash"], shadow[account["name"]]
        if wanted and entry.hash != wanted:
            set_password(guard, name, entry.hash, wanted)
        if not wanted and not entry.hash.startswith("$") and entry.max_days not in ("", "99999"):
            guard.run.keep("--maxdays", name, entry.max_days, "")
            undo = shlex.join(["chage", "--maxdays", entry.max_days, name])
            guard.command(
                ["chage", "--maxdays", "-1", name], undo, f"stop the ageing of the password that {name} does not have"
            )
        # This also closes the ways in that carry no date: the cluster, a key command and the console.
        if account["kind"] == "person" and account["expires"]:
            modify(guard, name, "--expiredate", entry.expires, local.first_day_out(account["expires"]))


def apply(guard: Guarded, request: dict[str, Any]) -> None:
    host, device_group = guard.host, request["device_group"]
    roster = Offboarded.read(host).remaining(request["accounts"], guard.run.note)
    rules = vetted_rules(guard.run, roster)
    if not host.exists(sudoers.FILE):
        guard.run.keep(FROM_THE_START, "gpu_access", False, True)
    directory.remember_gids(guard.run, request["groups"])
    _create_groups(guard, [*local.ROLE_GROUPS.values(), device_group])
    known = _less_the_unknown(guard, roster)
    _create(guard, known)
    _set_groups(guard, roster, device_group, {each["name"] for each in roster} - {each["name"] for each in known})
    _set_shadow(guard, roster)
    for name in (each["name"] for each in roster if each["kind"] == "break_glass"):
        guard.put(local.BREAK_GLASS_SHELL)
        if account := local.local_accounts(host).get(name):
            modify(guard, name, "--shell", account.shell, local.BREAK_GLASS_SHELL)
    guard.write(sudoers.FILE, rules, shown_as=sudoers.without_arguments)
