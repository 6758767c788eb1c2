"""Taking access from a person or a lost token. This part is guarded, and `departure` follows once it is proved."""

from __future__ import annotations

import os
import pwd
from collections.abc import Callable
from typing import Any

from ..._core.access import accounts as local
from ..._core.access import directory, sudoers
from ..._core.access.entry import Entrance
from ..._core.access.offboarded import RECORD, Offboarded
from ..._core.enforcement import Refused
from ..._core.gpu.nodes import group_name
from ..._core.guard.transaction import Guarded
from ..._core.host import Host
from ..._core.ssh import denials, keys, paths
from ..._core.ssh.daemon import Sshd
from ..._core.ssh.reloading import ManagedSshd
from .edits import modify, set_members

# shadow(5) warns that day 0 may be read as "never".
LONG_EXPIRED = "1"


def _key_files(host: Host) -> dict[str, list[keys.Key]]:
    return {name: keys.parse_file(host.read(f"{paths.KEYS}/{name}") or "") for name in host.names(paths.KEYS) or ()}


def _drop_lines(guard: Guarded, path: str, is_dropped: Callable[[str], bool]) -> None:
    lines = (guard.host.read(path) or "").splitlines(keepends=True)
    kept = [line for line in lines if not is_dropped(line)]
    if kept != lines:
        guard.write(path, "".join(kept), shown_as=lambda text: sudoers.without_arguments(keys.without_commands(text)))


def _close_console(guard: Guarded, record: Offboarded, name: str, in_roster: list[str]) -> Offboarded:
    lines = [line for line in (guard.host.read(paths.CONSOLE_KEYS) or "").splitlines() if line.startswith(f"{name}:")]
    in_force = [key for line in lines for key in line.split(":")[1:]]
    _drop_lines(guard, paths.CONSOLE_KEYS, lambda line: line.startswith(f"{name}:"))
    return record.suspecting(name, in_force or in_roster)


def _remove_person(guard: Guarded, name: str) -> None:
    host = guard.host
    for folder in (paths.KEYS, paths.PRINCIPALS):
        guard.remove(f"{folder}/{name}")
    _drop_lines(guard, sudoers.FILE, lambda line: line.startswith(f"{name} ") and not line.endswith(sudoers.DENIAL))
    for group, members in local.local_groups(host).items():
        set_members(guard, group, members, [member for member in members if member != name])
    if name in local.shadow(host):
        modify(guard, name, "--expiredate", local.shadow(host)[name].expires, LONG_EXPIRED)


def _is_last_admin(sshd: Sshd, request: dict[str, Any], before: Offboarded, after: Offboarded) -> bool:
    now, left = before.admins_left(request["admins"]), after.admins_left(request["admins"])
    if now == left or not left:
        return now != left
    entrance = Entrance(sshd, request["entrants"])
    # Another admin in the roster is no help if this host keeps them out.
    return all(entrance.refusal(name, []) for name in left) and not all(entrance.refusal(name, []) for name in now)


def apply(guard: Guarded, request: dict[str, Any]) -> None:
    host, person, sshd = guard.host, request["person"], ManagedSshd(guard.host)
    account = local.look_up(person) if person else None
    if account and (account.uid == 0 or (account.uid < local.FIRST_USER_ID and not request["is_in_roster"])):
        raise Refused(f"{person} is a system account on this host (uid {account.uid}), and is left alone.")
    if account and (own_name := pwd.getpwnam(person).pw_name) != person:
        raise Refused(f"This host calls {person} {own_name}, and sshd goes by that. Offboard that name.")
    if request["uid"] is not None and (holder := local.name_of(request["uid"]) or person) != person:
        raise Refused(f"gpusec_offboard_uid is {request['uid']}, which is {holder}'s on this host.")
    if person and not account and (silence := directory.why_silent(host)):
        if request["uid"] is not None:
            # A mistyped one would end the logins and cancel the jobs of whoever has it.
            raise Refused(
                f"gpusec_offboard_uid may be somebody else's, which cannot be told while {silence}. Leave it out for now."
            )
        why = f"{silence}. The name is refused all the same. Run this again when the directory is back"
        guard.run.note("warning", f"find the logins and jobs of {person}", why)
    sshd.prepare(guard)
    before, files = Offboarded.read(host), _key_files(host)
    if request["fingerprint"] and (own := denials.sites_own_list(sshd)):
        raise Refused(f"sshd reads the site's own revocation list, {own}. Add the key there.")

    # Never the keys in a person's home: they could have put somebody else's there.
    lost = (
        [request["fingerprint"]]
        if request["fingerprint"]
        else [*request["roster_keys"], *(key.fingerprint for key in files.get(person, []))]
    )
    if request["undo"]:
        after = before._replace(people=[name for name in before.people if name != person])
        if person in before.people and local.shadow(host).get(person, local.Shadow()).expires == LONG_EXPIRED:
            modify(guard, person, "--expiredate", LONG_EXPIRED, "")
    else:
        after = before._replace(people=sorted({*before.people, person} - {""}), keys=sorted({*before.keys, *lost}))
        if _is_last_admin(sshd, request, before, after):
            raise Refused("That would shut out the last admin. Add another to the roster and run harden first.")
        for name in (
            name for name, held in files.items() if name != person and any(key.fingerprint in lost for key in held)
        ):
            _drop_lines(
                guard,
                f"{paths.KEYS}/{name}",
                lambda line: any(key.fingerprint in lost for key in keys.parse_file(line)),
            )
            guard.results.setdefault("owners", []).append(name)
        # A second run for the same token must not close the keys that have been put right since.
        holders = request["holders"] if set(lost) - set(before.keys) else []
        for name in sorted({person, *guard.results.get("owners", ()), *holders, *request["named_owners"]} - {""}):
            after = _close_console(guard, after, name, request["console_keys"].get(name, []))
        if person:
            _remove_person(guard, person)
    if rules := host.read(sudoers.FILE):
        guard.write(sudoers.FILE, sudoers.denying(rules, after.people), shown_as=sudoers.without_arguments)
    guard.write(RECORD, after.render(), 0o644)
    changed = denials.apply(guard, sshd, None, after)
    if sshd.include_drop_ins(guard) or changed or paths.DENIALS in sshd.unread_files():
        sshd.bring_into_force(guard)
    guard.results["has_account"] = bool(account)
    guard.results["is_in_directory"] = bool(account) and person not in local.local_accounts(host)
    if account and guard.results["is_in_directory"]:
        names = {*map(group_name, os.getgrouplist(person, account.gid))}
        guard.results["directory_groups"] = sorted(names - {*local.local_groups(host)})
