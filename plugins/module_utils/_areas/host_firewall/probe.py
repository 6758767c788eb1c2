"""Evidence on the collection's firewall."""

from __future__ import annotations

from typing import Any

from ..._core import systemd
from ..._core.host import Host, attempt
from ..._core.observe import Probes
from . import probe_listeners, state
from .evidence import Firewall


def _boot_files(host: Host) -> dict[str, str]:
    return {
        path: state.digest(host.read(path) or "") for path in (state.UNIT_FILE, state.NFTABLES_DROP_IN, state.RULES)
    }


def _boot_faults(host: Host) -> list[str]:
    faults = []
    if state.nftables_lacks_drop_in(host):
        faults.append("systemd has not read the drop-in, so a reload or stop of nftables.service would flush the table")
    drop_ins = systemd.drop_ins(host, [f"{folder}/{state.UNIT}.d" for folder in systemd.UNIT_FOLDERS])
    faults += [f"{path} changes the unit" for path in drop_ins]
    return faults + [f"{state.UNIT} is not enabled"] * (not host.exists(state.UNIT_LINK))


def firewall(host: Host, _arguments: dict[str, Any]) -> Firewall:
    record = state.read_record(host)
    if not record and not host.exists(state.RULES):
        return {"is_set_up": False}
    return {
        "is_set_up": True,
        "plan": record["plan"] if record else None,
        "table": attempt(lambda: state.standing(host, state.listing(host), record)),
        "site_bridges": attempt(state.site_bridges, host),
        "uplinks": attempt(state.uplinks, host),
        "boot_faults": attempt(_boot_faults, host),
        "boot_files": attempt(_boot_files, host),
    }


PROBES: Probes = {"firewall": firewall, **probe_listeners.PROBES}
