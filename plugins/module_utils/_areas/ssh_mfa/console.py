"""A token at the local console, through pam_u2f. sshd's stack is never touched: there the module would look for a token in the server."""

from __future__ import annotations

import re
from typing import Any

from ..._core.access.pam import has_u2f
from ..._core.enforcement import Refused
from ..._core.guard.transaction import Guarded
from ..._core.ssh import paths

BLOCK = re.compile(r"(?ms)^# BEGIN gpusec\.hardening\n.*?^# END gpusec\.hardening\n")
PASSWORD_STACK = re.compile(r"(?m)^\s*?(@include\s+common-auth|auth\s+(substack|include)\s+system-auth)\b")


def _with_block(text: str, block: str) -> str:
    place = PASSWORD_STACK.search(text)
    if not place:
        raise Refused(
            f"{paths.CONSOLE_STACK} includes neither common-auth nor system-auth, so there is no known place for the token in it."
        )
    return text[: place.start(1)] + block + text[place.start(1) :]


def _own_block(text: str) -> str:
    """The site's lines may hold a module's password, or the arguments of pam_exec."""
    return "".join(BLOCK.findall(text))


def apply(guard: Guarded, accounts: list[dict[str, Any]], is_wanted: bool) -> None:
    before = guard.host.read(paths.CONSOLE_STACK)
    without = BLOCK.sub("", before or "")
    if not is_wanted:
        if before is not None:
            guard.write(paths.CONSOLE_STACK, without, shown_as=_own_block)
        guard.remove(paths.CONSOLE_KEYS)
    elif not has_u2f(guard.host) and not guard.run.check_mode:
        raise Refused("pam_u2f.so is not installed, and without it nobody could use the console.")
    elif not any(each["kind"] == "break_glass" for each in accounts):
        raise Refused(
            "The break-glass account was offboarded, and without one nobody could use a BMC's remote console. "
            "Give gpusec_break_glass another name and key, or turn ssh_mfa_console off."
        )
    else:
        # One line for each person: of several, pam_u2f keeps only the last.
        lines = [f"{each['name']}:{':'.join(each['console_keys'])}\n" for each in accounts if each["console_keys"]]
        guard.write(paths.CONSOLE_KEYS, "".join(lines), 0o644, show=False)
        guard.write(paths.CONSOLE_STACK, _with_block(without, guard.run.text("console.pam.j2")), shown_as=_own_block)
