"""Taking the roster's rights away. Its accounts stay, with their homes."""

from __future__ import annotations

import shlex

from ..._core.access import accounts as local
from ..._core.access import directory, sudoers
from ..._core.access.commands import digest
from ..._core.access.offboarded import Offboarded
from ..._core.text import some
from ..._core.undo import members, ways_in
from ..._core.undo.undoing import Role, Undoing
from .edits import modify, set_members, set_password

PLAIN_SHELL = "/bin/bash"


def _retire_break_glass(undo: Undoing, name: str) -> None:
    earlier = undo.earlier("--shell", name, local.BREAK_GLASS_SHELL)
    shell = PLAIN_SHELL if earlier == local.BREAK_GLASS_SHELL else earlier
    modify(undo.guard, name, "--shell", local.BREAK_GLASS_SHELL, shell)
    now = local.shadow(undo.host).get(name, local.Shadow())
    # Its use no longer raises an alert, and sshd may take passwords again.
    if now.has_password and (lock := undo.earlier("password", name, digest(now.hash))) in ("*", "!"):
        set_password(undo.guard, name, now.hash, lock)
    elif now.has_password:
        undo.stays(f"the password of {name}", f"no record shows that the role set it. `passwd -l {name}` locks it")


def _put_dates_back(undo: Undoing) -> None:
    shadow, gone = local.shadow(undo.host), Offboarded.read(undo.host).people
    for name in (each for each in undo.names("--expiredate") if each in shadow and each not in gone):
        now = shadow[name].expires
        if local.is_expired(now):
            undo.stays(f"the expiry of {name}", "the date has passed")
        else:
            modify(undo.guard, name, "--expiredate", now, undo.earlier("--expiredate", name, now))
    for name in (each for each in undo.names("--maxdays") if each in shadow):
        if (earlier := undo.earlier("--maxdays", name, shadow[name].max_days)) != shadow[name].max_days:
            back = shlex.join(["chage", "--maxdays", "-1", name])
            undo.guard.command(["chage", "--maxdays", earlier, name], back, f"let the password of {name} age")


def _undo(undo: Undoing) -> None:
    guard, host = undo.guard, undo.host
    with ways_in.watched(undo):
        for group, (now, wanted) in members.due(undo).items():
            set_members(guard, group, now, wanted)
        for account in local.local_accounts(host).values():
            if account.shell == local.BREAK_GLASS_SHELL:
                _retire_break_glass(undo, account.name)
        _put_dates_back(undo)
        undo.remove([sudoers.FILE, local.BREAK_GLASS_SHELL], guard)
    everyone = local.ROLE_GROUPS["user"]
    if people := local.local_groups(host).get(everyone):
        undo.stays(f"the accounts of {some(people)}", "no account or home is deleted, and each keeps its password")
        if everyone not in undo.names(members.MADE_GROUP):
            undo.stays("any group or expiry date that release 0.1.0 gave them", "it kept no earlier ones")


ROLE = Role((sudoers.FILE, local.BREAK_GLASS_SHELL, directory.RECORD), _undo, is_guarded=True)
