"""Revoked keys and denied accounts. `harden` and `offboard` both add to them, so both write them through here."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

from .. import records
from ..access.offboarded import Offboarded
from ..guard.transaction import Guarded
from ..host import Host, Unreadable
from . import paths
from .daemon import Sshd


def _make_list(host: Host, wanted: dict[str, Any], start: bytes | None) -> bytes:
    with tempfile.TemporaryDirectory(prefix="gpusec-krl-") as folder:
        krl, entries, authority = (Path(folder, name) for name in ("krl", "entries", "authority.pub"))
        entries.write_text(
            "".join(
                [*(f"hash: {each}\n" for each in wanted["keys"]), *(f"id: {each}\n" for each in wanted["certificates"])]
            ),
            encoding="utf-8",
        )
        if start:
            krl.write_bytes(start)
        # "none" revokes a certificate's id whichever authority signed it.
        host.output(["ssh-keygen", "-k", *["-u"] * bool(start), "-s", "none", "-f", str(krl), str(entries)])
        for key, serials in wanted["serials"].items():
            authority.write_text(key, encoding="utf-8")
            entries.write_text("".join(f"serial: {serial}\n" for serial in serials), encoding="utf-8")
            host.output(["ssh-keygen", "-k", "-u", "-s", str(authority), "-f", str(krl), str(entries)])
        return krl.read_bytes()


def is_sound(host: Host) -> bool:
    """sshd refuses every key while it cannot read the list."""
    return (
        host.exists(paths.REVOCATION_LIST)
        and host.run(["ssh-keygen", "-Q", "-l", "-f", host.path(paths.REVOCATION_LIST)]).status == 0
    )


def _applied(host: Host) -> dict[str, Any]:
    """A damaged record is made anew from the list itself, but another release's is not ours to replace."""
    nothing: dict[str, Any] = {"keys": [], "certificates": [], "serials": {}}
    try:
        return records.read(host, paths.REVOCATIONS, nothing, "") or nothing
    except Unreadable as error:
        if isinstance(error.__cause__, (ValueError, KeyError, TypeError)):
            return nothing
        raise


def sites_own_list(sshd: Sshd) -> str | None:
    lists = (each.value for each in sshd.directives() if each.keyword == "revokedkeys" and not paths.is_ours(each.file))
    return next((value for value in lists if value != "none"), None)


def apply(guard: Guarded, sshd: Sshd, policy: dict[str, Any] | None, offboarded: Offboarded) -> bool:
    """Say whether sshd's configuration changed. With no `policy` of revocations, the list in force only grows."""
    host, lines = guard.host, []
    revocations = policy or _applied(host)
    # sshd reads one list, and taking the site's out of force would bring its keys back.
    if own := sites_own_list(sshd):
        if offboarded.keys or any(revocations.get(kind) for kind in ("keys", "certificates", "serials")):
            guard.run.note(
                "left_out", "revoke keys and certificates", f"sshd reads the site's own list, {own}: add them there"
            )
    else:
        lines.append(f"RevokedKeys {paths.REVOCATION_LIST}\n")
        wanted = {**revocations, "keys": sorted({*revocations["keys"], *offboarded.keys}), "schema_version": 1}
        is_whole = is_sound(host)
        if wanted != _applied(host) or not is_whole:
            # From the list itself, since its record may be damaged or gone.
            start = host.read_bytes(paths.REVOCATION_LIST) if is_whole and not policy else None
            guard.write(
                paths.REVOCATION_LIST,
                _make_list(host, wanted, start).decode(errors="surrogateescape"),
                0o644,
                show=False,
            )
            guard.write(paths.REVOCATIONS, json.dumps(wanted, indent=1) + "\n", 0o644)
    if offboarded.people:
        # A block goes by the name that was typed, and a directory may take others for the account, such as NAME@DOMAIN.
        # The plain list goes by the account, but a block of the site's would replace it. In it, @ would name a host.
        lines.append(f"DenyUsers {' '.join(offboarded.people).replace('@', '?')}\n")
        lines.append(f"Match User {','.join(offboarded.people)}\n    DenyUsers *\n")
    return guard.write(paths.DENIALS, paths.HEADER + "".join(lines), 0o600)
