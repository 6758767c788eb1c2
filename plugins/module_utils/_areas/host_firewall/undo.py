"""Taking the firewall away, under the guard."""

from __future__ import annotations

import shlex

from ..._core import systemd
from ..._core.undo.undoing import Role, Undoing
from . import state
from .enforce import CLEAR, prepare_undo

FILES = (state.NFTABLES_DROP_IN, state.UNIT_FILE, state.RULES, state.RECORD)


def _undo(undo: Undoing) -> None:
    guard, host = undo.guard, undo.host
    listed = state.listing(host) if systemd.is_running(host) and host.which("nft") else None
    if is_active := systemd.is_active(host, state.UNIT):
        guard.after_undoing(f"systemctl start {state.UNIT}")
    prepare_undo(guard, listed)
    if target := host.link(state.UNIT_LINK):
        undo.handled.add(state.UNIT_LINK)
        link = host.path(state.UNIT_LINK)
        back = shlex.join(["ln", "-sfn", target, link])
        guard.command(["sh", "-c", 'rm -f "$0"', link], back, f"disable {state.UNIT}")
    if is_active:
        guard.command(["systemctl", "stop", state.UNIT], ":", f"stop {state.UNIT}")
    if listed:
        guard.command(["nft", "--file", "-"], ":", f"delete the table {state.TABLE}", CLEAR)
    undo.remove(FILES, guard)


ROLE = Role((state.UNIT_LINK, *FILES), _undo, is_guarded=True)
