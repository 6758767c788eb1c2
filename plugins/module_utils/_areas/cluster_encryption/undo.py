"""The playbook has the nodes leave through the role itself, which tells each of the others."""

from __future__ import annotations

from ..._core.host import Host
from ..._core.text import some
from ..._core.undo.undoing import Role, Undoing, Waits
from . import state
from .enforce import UNIT_FILE, leave


def peers(host: Host) -> list[str]:
    """Those that would drop this host's traffic if it left unheard."""
    mesh = state.load(host) if state.is_on(host) else None
    return sorted({*mesh.links, *mesh.plan["peers"]}) if mesh else []


def _undo(undo: Undoing) -> None:
    run, host = undo.run, undo.host
    if state.is_on(host) and (absent := undo.request["absent_peers"]):
        run.defer("leave the mesh", f"this run lacks {some(absent)}, which would then drop this host's traffic")
        raise Waits
    if state.is_on(host) and not run.check_mode:
        run.defer("leave the mesh", "the host was busy when the others were told who leaves")
        raise Waits
    if "has_left" not in leave(run):
        raise Waits


ROLE = Role((UNIT_FILE, state.PROGRAM, state.RULES, state.FOLDER), _undo, is_guarded=True)
