"""Giving the roster its accounts, groups and sudo rules."""

from __future__ import annotations

import grp
import pwd
import re
import shlex
import tempfile
from typing import Any

from ..._core.access import accounts as local
from ..._core.access import sudoers
from ..._core.access.offboarded import Offboarded
from ..._core.enforcement import Refused
from ..._core.guard.transaction import Guarded
from ..._core.host import Host

Roster = list[dict[str, Any]]
BREAK_GLASS_SCRIPT = """\
#!/bin/sh
# Written by gpusec.hardening. The break-glass account's shell: it raises an alert, then is bash.
logger --priority auth.alert --tag gpusec-break-glass -- "break-glass account $(id -un) used from ${SSH_CLIENT:-$(tty)}"
[ $# -gt 0 ] || set -- --login
exec /bin/bash "$@"
"""


def _has_group(name: str) -> bool:
    try:
        return bool(grp.getgrnam(name))
    except KeyError:
        return False


def _owner_of(uid: int) -> str | None:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return None


def _vet(host: Host, roster: Roster) -> None:
    for account in roster:
        name, uid, found = account["name"], account["uid"], local.look_up(account["name"])
        if found and account["kind"] != "service" and (found.uid < local.FIRST_USER_ID or found.uid == local.NOBODY):
            raise Refused(
                f"{name} is a system account on this host (uid {found.uid}). Give the roster's {name} another name."
            )
        if found and account["kind"] == "break_glass" and name not in local.local_accounts(host):
            raise Refused(
                f"The break-glass account {name} comes from the site's directory. It must be local, to work when that is down."
            )
        if uid is not None and found and found.uid != uid:
            raise Refused(
                f"{name} has uid {found.uid} on this host, and {uid} in the roster. Correct one; files are not re-owned for you."
            )
        if uid is not None and not found and _owner_of(uid):
            raise Refused(f"uid {uid}, which the roster gives {name}, belongs to {_owner_of(uid)} on this host.")


def _validate_sudoers(host: Host, text: str) -> None:
    if not host.which("visudo"):
        raise Refused("sudo is not installed, so the roster's roles cannot be given. Install it first.")
    with tempfile.NamedTemporaryFile("w", prefix="gpusec-sudoers-") as draft:
        draft.write(text)
        draft.flush()
        done = host.run(["visudo", "--check", "--file", draft.name])
    if done.status:
        # It quotes the line, whose arguments may be secret.
        faults = re.findall(r"(?m)^\S+?:(\d+):(?:\d+:)? *(.*)", done.stderr)
        lines = dict(enumerate(text.splitlines(), start=1))
        said = "; ".join(
            f"{why[:80]} in `{sudoers.without_arguments(lines.get(int(number), ''))}`" for number, why in faults
        )
        raise Refused(f"visudo rejects the sudo rules, so nothing was changed: {said or 'it names no line'}")


def _create(guard: Guarded, roster: Roster, groups: list[str]) -> None:
    """Not undone by a revert: a new account has no password and no key, and deleting one could lose files."""
    for group in groups:
        if not _has_group(group):
            guard.require_proof()
            guard.run.run(["groupadd", "--system", group])
    # Fixed ids first, so that no other account is handed one of them.
    for account in sorted(roster, key=lambda each: each["uid"] is None):
        if not local.look_up(account["name"]):
            guard.require_proof()
            options = ["--uid", str(account["uid"])] if account["uid"] is not None else []
            options += ["--no-user-group"] if _has_group(account["name"]) else []
            # An aged password stops key logins too, and nobody has one to change.
            options += ["--key", "PASS_MAX_DAYS=-1", "--inactive", "-1"]
            # "*" matches no password. The usual "!" would make sshd without PAM refuse keys too.
            guard.run.run(
                ["useradd", "--create-home", "--shell", "/bin/bash", "--password", "*", *options, account["name"]]
            )


def _set_groups(guard: Guarded, roster: Roster, device_group: str) -> None:
    present = local.local_groups(guard.host)
    members = {
        group: [each["name"] for each in roster if group in local.groups_for(each)]
        for group in local.ROLE_GROUPS.values()
    }
    everyone = local.ROLE_GROUPS["user"]
    # The device group is shared, so only those who got in through the roster leave with it.
    others = [name for name in present.get(device_group, []) if name not in present.get(everyone, [])]
    members.setdefault(device_group, list(dict.fromkeys([*others, *members[everyone]])))
    for group, names in members.items():
        if group in present or guard.run.check_mode:
            local.set_members(guard, group, present.get(group, []), names)
        else:
            guard.run.note("left_out", f"set the members of {group}", "the group comes from the site's directory")


def _set_shadow(guard: Guarded, roster: Roster) -> None:
    shadow = local.shadow(guard.host)
    for account in (each for each in roster if each["name"] in shadow):
        name, wanted, entry = account["name"], account["password_hash"], shadow[account["name"]]
        if wanted and entry.hash != wanted:
            # Through standard input and a shell built-in, so that no hash is on a command line.
            undo = f"printf '%s\\n' {shlex.quote(f'{name}:{entry.hash}')} | chpasswd --encrypted"
            guard.command(["chpasswd", "--encrypted"], undo, f"set the password of {name}", f"{name}:{wanted}\n")
        if not wanted and not entry.hash.startswith("$") and entry.max_days not in ("", "99999"):
            undo = shlex.join(["chage", "--maxdays", entry.max_days, name])
            guard.command(
                ["chage", "--maxdays", "-1", name], undo, f"stop the ageing of the password that {name} does not have"
            )
        # This also closes the ways in that carry no date: the cluster, a key command and the console.
        if account["kind"] == "person" and account["expires"]:
            local.modify(guard, name, "--expiredate", entry.expires, local.first_day_out(account["expires"]))


def vetted_rules(host: Host, roster: Roster, policy: dict[str, Any]) -> str:
    """The sudo rules, once they and the roster's accounts are known to fit this host."""
    rules = sudoers.render(roster, policy["gpu_access_operator_commands"], policy["gpu_access_sudo_password"])
    _vet(host, roster)
    _validate_sudoers(host, rules)
    return rules


def apply(guard: Guarded, request: dict[str, Any]) -> None:
    host, policy = guard.host, request["policy"]
    roster = Offboarded.read(host).admitted(guard.run, request["accounts"])
    rules = vetted_rules(host, roster, policy)

    device_group = policy["gpu_isolation_device_group"]
    _create(guard, roster, [*local.ROLE_GROUPS.values(), device_group])
    _set_groups(guard, roster, device_group)
    _set_shadow(guard, roster)
    for name in (each["name"] for each in roster if each["kind"] == "break_glass"):
        guard.write(local.BREAK_GLASS_SHELL, BREAK_GLASS_SCRIPT, 0o755)
        if account := local.local_accounts(host).get(name):
            local.modify(guard, name, "--shell", account.shell, local.BREAK_GLASS_SHELL)
    guard.write(sudoers.FILE, rules, 0o440, shown_as=sudoers.without_arguments)
