"""Bringing the kernel into line with the records."""

from __future__ import annotations

import contextlib
import os
import time

from ..._core.host import Host, Unreadable
from . import addresses, links, state, tunnels
from .firewall import Firewall
from .parts import Part
from .routing import Routes, Rules
from .state import Mesh

# The firewall is first, so that a failure of any other leaves traffic dropped and not plain.
PARTS = (Firewall, tunnels.Tunnels, Rules, Routes)


def parts(host: Host, mesh: Mesh) -> list[Part]:
    found = addresses.read(host)
    return [kind(host, mesh, found) for kind in PARTS]


def stale_parts(host: Host, mesh: Mesh) -> list[str]:
    applied = state.read(host, state.APPLIED, {})
    return [part.name for part in parts(host, mesh) if part.fingerprint() != applied.get(part.name)]


def heard(host: Host) -> links.Heard:
    """Silence counts from the last change to the kernel or the plan, since keepalives may have begun only then."""
    changed = [info.st_mtime if (info := host.stat(path)) else time.time() for path in (state.APPLIED, state.PLAN)]
    return links.Heard(tunnels.handshakes(host), time.time(), max(changed))


def _advance(host: Host) -> Mesh:
    before = state.load(host)
    mesh = links.advanced(before, heard(host))
    # Before the kernel has it, so that a link is never forgotten, and no key goes that a stored link needs.
    if mesh.links != before.links:
        state.write(host, state.LINKS, mesh.links)
    if mesh.keys != before.keys:
        state.write(host, state.KEYS, mesh.keys)
    return mesh


def sync(host: Host) -> list[str]:
    """Under the lock. Gives the parts that it had to set."""
    mesh, applied = _advance(host), state.read(host, state.APPLIED, {})
    done, errors = {}, []
    for part in parts(host, mesh):
        try:
            if part.fingerprint() != applied.get(part.name):
                part.apply()
                done[part.name] = part.fingerprint()
        except Unreadable as error:
            errors.append(str(error))
    if done:
        state.write(host, state.APPLIED, {**applied, **done})
    if errors:
        raise Unreadable(errors[0])
    return list(done)


def turn_off(host: Host) -> None:
    """Under the lock. It reads no record, so that it also fixes a damaged one. The keys go too: peers take a new one as the sign."""
    empty = Mesh([], {"name": "", "clear_ports": [], "peers": {}}, {})
    for path in (state.LINKS, state.KEYS, state.PLAN, state.APPLIED):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(host.path(path))
    for part in parts(host, empty):
        part.apply()
