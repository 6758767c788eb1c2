"""Evidence on the mesh. It holds no key, not even a public one."""

from __future__ import annotations

import time

from ..._core import systemd
from ..._core.clock import wait_until
from ..._core.host import Host, attempt
from . import addresses, kernel, links, state
from .evidence import Standing, Tunnel

DAY, SETTLING_SECONDS = 86400, 3


def _stale_parts(host: Host, is_running: bool) -> list[str]:
    """The keeper may be half-way through a change."""
    stale: list[str] = []

    def is_settled() -> bool:
        stale[:] = kernel.stale_parts(host, state.load(host))
        return not stale

    wait_until(is_settled, SETTLING_SECONDS * is_running, 1)
    return stale


def _standing(host: Host) -> Standing:
    is_running = systemd.is_active(host, state.UNIT)
    stale, mesh = attempt(_stale_parts, host, is_running), state.load(host)
    own = {key["card"]["public"] for key in mesh.keys}
    covered = set.intersection(*(set(key["card"]["addresses"]) for key in mesh.keys))
    held = addresses.read(host)
    return {
        "name": mesh.plan["name"],
        "is_running": is_running,
        "starts_at_boot": systemd.starts_at_boot(host, state.UNIT),
        "stale_parts": stale,
        "linked": sorted(mesh.links),
        "on_old_key": sorted(name for key in mesh.keys[:-1] for name in links.users_of(mesh, key)),
        "cut_off": sorted(name for name, link in mesh.links.items() if link["own"] not in own),
        "key_days": round((time.time() - mesh.keys[-1]["created"]) / DAY, 1),
        "clear_ports": mesh.plan["clear_ports"],
        "clear_addresses": sorted({*held.of_kind("fixed")} - covered),
        "floating_addresses": held.of_kind("floating"),
    }


def mesh(host: Host, _settings: None) -> Tunnel:
    is_on = state.is_on(host)
    return {"is_on": is_on, "standing": attempt(_standing, host) if is_on else None}


PROBES = {"mesh": mesh}
