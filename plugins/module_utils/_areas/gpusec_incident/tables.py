"""Where containment keeps its rules, and reading those in force."""

from __future__ import annotations

import hashlib

from ..._core.host import Host, Unreadable

TABLE = "gpusec_incident"
FAMILIES = ("inet", "bridge")
RULES = "/etc/gpusec/incident.nft"
UNIT = "gpusec-incident.service"
UNIT_PATH = f"/etc/systemd/system/{UNIT}"
DROP_IN = "/etc/systemd/system/nftables.service.d/gpusec-incident.conf"
UNIT_LINK = f"/etc/systemd/system/sysinit.target.wants/{UNIT}"


def loaded(host: Host) -> str | None:
    """A digest of the tables in force. None if one is missing."""
    listings = [host.run(["nft", "--stateless", "--numeric", "list", "table", each, TABLE]) for each in FAMILIES]
    for done in listings:
        if done.status and "No such file" not in done.stderr:
            raise Unreadable(f"nft exited {done.status}: {done.complaint}")
    if any(done.status for done in listings):
        return None
    return hashlib.sha256("".join(done.stdout for done in listings).encode()).hexdigest()


def outlasts_a_reboot(host: Host) -> bool:
    return all(map(host.exists, (RULES, UNIT_PATH, UNIT_LINK)))
