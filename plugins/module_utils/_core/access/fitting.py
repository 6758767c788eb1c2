"""Whether the roster's accounts and sudo rules fit this host."""

from __future__ import annotations

import pwd
import re
import tempfile

from ..enforcement import Enforcement, Refused
from ..host import Host
from . import accounts as local
from . import directory, sudoers
from .accounts import Roster
from .offboarded import Offboarded


def _owner_of(uid: int) -> str | None:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return None


def _vet(host: Host, roster: Roster) -> None:
    # Read once: each look-up by name goes through the whole file again.
    in_files = local.local_accounts(host)
    for account in roster:
        name, uid = account["name"], account["uid"]
        found = in_files.get(name) or local.look_up(name)
        if found and account["kind"] != "service" and (found.uid < local.FIRST_USER_ID or found.uid == local.NOBODY):
            raise Refused(
                f"{name} is a system account on this host (uid {found.uid}). Give the roster's {name} another name."
            )
        if found and account["kind"] == "break_glass" and name not in in_files:
            raise Refused(
                f"The break-glass account {name} comes from the site's directory. It must be local, to work when that is down."
            )
        if uid is not None and found and found.uid != uid:
            raise Refused(
                f"{name} has uid {found.uid} on this host, and {uid} in the roster. Correct one; files are not re-owned for you."
            )
        if uid is not None and not found and _owner_of(uid):
            raise Refused(f"uid {uid}, which the roster gives {name}, belongs to {_owner_of(uid)} on this host.")


def why_not_to_make(host: Host, roster: Roster) -> str | None:
    """If some of these have no account: why the directory may have it all the same. A local one would hide that."""
    in_files = local.local_accounts(host)
    is_whole = all(each["name"] in in_files or local.look_up(each["name"]) for each in roster)
    return None if is_whole else directory.why_silent(host)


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


def vetted_rules(run: Enforcement, roster: Roster) -> str:
    """The sudo rules of those in `roster`, once they and its accounts are known to fit."""
    names = {"#", *(each["name"] for each in roster)}
    lines = [each for each in run.text(sudoers.FILE).split("\n") if each.partition(" ")[0] in names or each[:1] == "%"]
    rules = sudoers.denying("".join(f"{line}\n" for line in lines), Offboarded.read(run.host).people)
    _vet(run.host, roster)
    _validate_sudoers(run.host, rules)
    return rules
