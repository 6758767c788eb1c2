"""The program gpusec-mesh. As a service it moves each link when its handshake comes, and fixes what others have removed."""

from __future__ import annotations

import contextlib
import select
import socket
import sys
import time

from ..._core.host import Host, Unreadable
from ..._core.table_watch import TableWatch
from . import firewall, kernel, links, state, tunnels

# Netlink's groups for interfaces, IPv4's addresses and rules, and IPv6's addresses and rules.
NETWORK_CHANGES = 0x1 | 0x10 | 0x80 | 0x100 | 1 << 18
GLANCE_SECONDS, ROUND_SECONDS, RETRY_SECONDS = 1, 60, 5


def _sync(host: Host) -> state.Mesh | None:
    with state.locked(host):
        if not state.is_on(host):
            return None
        for part in kernel.sync(host):
            print(f"set {part}", flush=True)  # pylint: disable=ansible-bad-function
        return state.load(host)


def _plan_time(host: Host) -> list[float | None]:
    return [info and info.st_mtime for info in map(host.stat, (state.PLAN, state.KEYS))]


def _wait(
    host: Host, changes: socket.socket, table: TableWatch, mesh: state.Mesh | None, planned: list[float | None]
) -> None:
    """Until there may be something to do. It starts no program while no link is on offer, since jobs feel each one."""
    awaited = {(link["slot"], link["card"]["public"]) for link in links.offers(mesh).values()} if mesh else set()
    for _glance in range(ROUND_SECONDS // GLANCE_SECONDS):
        has_changed = table.is_deleted_within(GLANCE_SECONDS)
        while select.select([changes], [], [], 0)[0]:
            has_changed = True
            # The queue may have overflowed.
            with contextlib.suppress(OSError):
                changes.recv(1)
        if has_changed or _plan_time(host) != planned or (awaited and awaited & tunnels.handshakes(host).keys()):
            return


def _keep(host: Host) -> None:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as changes:
        changes.bind((0, NETWORK_CHANGES))
        table = TableWatch(firewall.TABLE)
        while True:
            try:
                planned = _plan_time(host)
                _wait(host, changes, table, _sync(host), planned)
            except Unreadable as error:
                print(error, file=sys.stderr, flush=True)  # pylint: disable=ansible-bad-function
                time.sleep(RETRY_SECONDS)


def _turn_off(host: Host) -> None:
    with state.locked(host):
        kernel.turn_off(host)


def main() -> str | None:
    verbs = {"sync": _sync, "keep": _keep, "off": _turn_off}
    if len(sys.argv) != 2 or sys.argv[1] not in verbs:
        return f"Usage: gpusec-mesh {' | '.join(verbs)}"
    try:
        verbs[sys.argv[1]](Host(timeout=60))
    except (Unreadable, OSError) as error:
        return f"gpusec-mesh: {error}"
    return None
