"""Evidence on the collection's firewall."""

from __future__ import annotations

from typing import Any

from ..._core.host import Host, attempt
from ..._core.observe import Probes
from . import probe_listeners, ruleset, state


def _boot_faults(host: Host, record: dict[str, Any] | None) -> list[str]:
    wanted = {state.UNIT_FILE: state.UNIT_TEXT, state.NFTABLES_DROP_IN: state.NFTABLES_DROP_IN_TEXT}
    wanted.update({state.RULES: ruleset.render(record["plan"])} if record else {})
    faults = [f"{path} is missing or changed" for path, text in wanted.items() if host.read(path) != text]
    if state.nftables_lacks_drop_in(host):
        faults.append("systemd has not read the drop-in, so a reload or stop of nftables.service would flush the table")
    return faults + [f"{state.UNIT} is not enabled"] * (not host.exists(state.UNIT_LINK))


def firewall(host: Host, _arguments: dict[str, Any]) -> dict[str, Any]:
    record = state.read_record(host)
    if not record and not host.exists(state.RULES):
        return {"is_set_up": False}
    return {
        "is_set_up": True,
        "plan": record and record["plan"],
        "table": attempt(lambda: state.standing(host, state.listing(host), record)),
        "site_bridges": attempt(state.site_bridges, host),
        "uplinks": attempt(state.uplinks, host),
        "boot_faults": attempt(_boot_faults, host, record),
    }


PROBES: Probes = {"firewall": firewall, **probe_listeners.PROBES}
