"""A token at the local console, through pam_u2f. sshd's stack is never touched: there the module would look for a token in the server."""

from __future__ import annotations

import glob
import re
from typing import Any

from ..._core.enforcement import Refused
from ..._core.guard.transaction import Guarded
from ..._core.host import Host
from ..._core.ssh import paths

LOGIN = "/etc/pam.d/login"
ORIGIN = "pam://gpusec"
BLOCK = re.compile(r"(?ms)^# BEGIN gpusec\.hardening\n.*?^# END gpusec\.hardening\n")
PASSWORD_STACK = re.compile(r"(?m)^\s*?(@include\s+common-auth|auth\s+(substack|include)\s+system-auth)\b")


def has_module(host: Host) -> bool:
    return any(
        glob.glob(host.path(f"{folder}/security/pam_u2f.so")) for folder in ("/usr/lib64", "/usr/lib/*", "/lib/*")
    )


def _with_block(text: str, break_glass: str) -> str:
    place = PASSWORD_STACK.search(text)
    if not place:
        raise Refused(
            f"{LOGIN} includes neither common-auth nor system-auth, so there is no known place for the token in it."
        )
    block = (
        "# BEGIN gpusec.hardening\n"
        f"auth [success=1 default=ignore] pam_succeed_if.so quiet user = {break_glass}\n"
        f"auth [success=done default=die] pam_u2f.so authfile={paths.CONSOLE_KEYS} origin={ORIGIN} appid={ORIGIN} pinverification=1 cue\n"
        "# END gpusec.hardening\n"
    )
    return text[: place.start(1)] + block + text[place.start(1) :]


def _own_block(text: str) -> str:
    """The site's lines may hold a module's password, or the arguments of pam_exec."""
    return "".join(BLOCK.findall(text))


def apply(guard: Guarded, accounts: list[dict[str, Any]], is_wanted: bool) -> None:
    before = guard.host.read(LOGIN)
    without = BLOCK.sub("", before or "")
    break_glass = next((each["name"] for each in accounts if each["kind"] == "break_glass"), None)
    if not is_wanted:
        if before is not None:
            guard.write(LOGIN, without, shown_as=_own_block)
        guard.remove(paths.CONSOLE_KEYS)
    elif not has_module(guard.host) and not guard.run.check_mode:
        raise Refused("pam_u2f.so is not installed, and without it nobody could use the console.")
    elif not break_glass:
        raise Refused(
            "The break-glass account was offboarded, and without one nobody could use a BMC's remote console. "
            "Give gpusec_break_glass another name and key, or turn ssh_mfa_console off."
        )
    else:
        # One line for each person: of several, pam_u2f keeps only the last.
        lines = [f"{each['name']}:{':'.join(each['console_keys'])}\n" for each in accounts if each["console_keys"]]
        guard.write(paths.CONSOLE_KEYS, "".join(lines), 0o644, show=False)
        guard.write(LOGIN, _with_block(without, break_glass), shown_as=_own_block)
