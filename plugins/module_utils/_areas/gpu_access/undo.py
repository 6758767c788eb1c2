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
from .enforce import FROM_THE_START, MADE_ACCOUNT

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
    earlier_days = ways_in.earlier_expiries(undo)
    for name in (each for each in undo.names(ways_in.EXPIRY) if each in shadow and each not in gone):
        if name in earlier_days:
            modify(undo.guard, name, ways_in.EXPIRY, shadow[name].expires, earlier_days[name])
        else:
            undo.stays(f"the expiry of {name}", "the date has passed")
    for name in (each for each in undo.names("--maxdays") if each in shadow):
        if (earlier := undo.earlier("--maxdays", name, shadow[name].max_days)) != shadow[name].max_days:
            back = shlex.join(["chage", "--maxdays", "-1", name])
            undo.guard.command(["chage", "--maxdays", earlier, name], back, f"let the password of {name} age")


def _undo(undo: Undoing) -> None:
    guard, host = undo.guard, undo.host
    was_applied = host.exists(sudoers.FILE)
    with ways_in.watched(undo):
        for group, (now, wanted) in members.due(undo).items():
            set_members(guard, group, now, wanted)
        for account in local.local_accounts(host).values():
            if account.shell == local.BREAK_GLASS_SHELL:
                _retire_break_glass(undo, account.name)
        _put_dates_back(undo)
        undo.remove([sudoers.FILE, local.BREAK_GLASS_SHELL], guard)
    if made := [name for name in undo.names(MADE_ACCOUNT) if local.find(host, name)]:
        undo.stays(f"the accounts of {some(made)}", "no account or home is deleted, and each keeps its password")
    if groups := undo.names(members.MADE_GROUP):
        undo.stays(f"the groups {some(groups)}", "they may own files. They keep their members, and have no sudo rule")
    if was_applied and not undo.names(FROM_THE_START):
        undo.stays("any account, group or expiry date from release 0.1.0", "it kept no record of what it changed")


ROLE = Role((sudoers.FILE, local.BREAK_GLASS_SHELL, directory.RECORD), _undo, is_guarded=True)
