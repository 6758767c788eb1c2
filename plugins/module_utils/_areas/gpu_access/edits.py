"""Guarded changes to groups and accounts."""

from __future__ import annotations

import shlex

from ..._core.access.accounts import Shadow, local_accounts, look_up
from ..._core.access.commands import digest
from ..._core.guard.transaction import Guarded


def set_members(guard: Guarded, group: str, before: list[str], after: list[str]) -> None:
    if set(before) == set(after):
        return
    guard.run.keep("members", group, before, after)
    change = f"set the members of {group}"
    if guard.run.check_mode or all(map(look_up, {*before, *after} - local_accounts(guard.host).keys())):
        undo = shlex.join(["gpasswd", "--members", ",".join(before), group])
        guard.command(["gpasswd", "--members", ",".join(after), group], undo, change)
        return
    # gpasswd refuses a whole list for one name that no longer exists.
    for name in sorted(set(before) ^ set(after)):
        verb, undo_verb = ("--add", "--delete") if name in after else ("--delete", "--add")
        undo = shlex.join(["gpasswd", undo_verb, name, group]) + " || true" * (name in after or not look_up(name))
        guard.command(["gpasswd", verb, name, group], undo, f"{change}: {verb[2:]} {name}")


def modify(guard: Guarded, name: str, option: str, before: str, after: str) -> None:
    if before != after:
        guard.run.keep(option, name, before, after)
        undo = shlex.join(["usermod", option, before, name])
        guard.command(["usermod", option, after, name], undo, f"usermod {option} for {name}")


def set_password(guard: Guarded, name: str, before: str, after: str) -> None:
    """Both are hashes. Through standard input and a shell built-in, so that none is on a command line."""
    # No password is kept, since an undo must not bring an old one back.
    had = digest(before) if Shadow(before).has_password else "!" if before.startswith("!") else "*"
    guard.run.keep("password", name, had, digest(after))
    undo = f"printf '%s\\n' {shlex.quote(f'{name}:{before}')} | chpasswd --encrypted"
    guard.command(["chpasswd", "--encrypted"], undo, f"set the password of {name}", f"{name}:{after}\n")
