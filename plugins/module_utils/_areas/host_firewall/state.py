"""The firewall as it stands on a host: in the kernel, and for the next boot."""

from __future__ import annotations

import hashlib
import json
import re
from typing import Any

from ..._core import records, systemd
from ..._core.deferred import STATE_FOLDER
from ..._core.host import Host, Unreadable
from .evidence import Plan

TABLE = "inet gpusec"
RULES = "/etc/gpusec/firewall.nft"
# The plan that was loaded, and how the kernel listed it then.
RECORD = f"{STATE_FOLDER}/firewall.json"
UNIT = "gpusec-firewall.service"
UNIT_FILE = f"/etc/systemd/system/{UNIT}"
UNIT_LINK = f"/etc/systemd/system/sysinit.target.wants/{UNIT}"
NFTABLES_DROP_IN = "/etc/systemd/system/nftables.service.d/gpusec.conf"


def listing(host: Host) -> str | None:
    """Our table as the kernel has it, without its counters. None if it is not there."""
    done = host.run(["nft", "--stateless", "list", "table", *TABLE.split()])
    if done.status and "No such file or directory" not in done.stderr:
        raise Unreadable(f"nft exited {done.status}: {done.complaint}")
    return None if done.status else done.stdout


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def nft_version(host: Host) -> str:
    return host.output(["nft", "--version"]).strip()


def render_record(host: Host, plan: Plan) -> str:
    record = {"schema_version": 1, "plan": plan, "listing": digest(listing(host) or ""), "nft": nft_version(host)}
    return json.dumps(record, indent=1, sort_keys=True) + "\n"


def read_record(host: Host) -> dict[str, Any] | None:
    fix = "Delete it, and run harden: the rules stay in force meanwhile."
    record = records.read(host, RECORD, ("plan", "listing", "nft"), fix)
    if record and not isinstance(record["plan"], dict):
        raise Unreadable(f"{RECORD} is damaged. {fix}")
    return record


def standing(host: Host, listed: str | None, record: dict[str, Any] | None) -> str:
    """absent, as loaded, changed, or not comparable: another version of nft may word the same rules otherwise."""
    if listed is None:
        return "absent"
    if record and digest(listed) == record["listing"]:
        return "as loaded"
    return "changed" if record and nft_version(host) == record["nft"] else "not comparable"


def nftables_lacks_drop_in(host: Host) -> bool:
    """Whether systemd holds an older copy of nftables.service, which would flush our table for good."""
    is_installed = any(host.exists(f"{folder}/nftables.service") for folder in systemd.UNIT_FOLDERS)
    if not is_installed or not systemd.is_running(host):
        return False
    # Not NeedDaemonReload, which also turns on for changes to other units.
    shown = host.output(["systemctl", "show", "--property=LoadState,ExecReload,ExecStopPost", "nftables.service"])
    return "LoadState=loaded" in shown and shown.count(RULES) < 2


def uplinks(host: Host) -> list[str]:
    """The interfaces of the default routes."""
    table = host.read("/proc/net/route")
    if table is None:
        raise Unreadable("/proc/net/route is missing")
    over4 = re.findall(r"(?m)^(\S+)\s+0{8}(?:\s+\S+){5}\s+0{8}\s", table)
    over6 = re.findall(r"(?m)^0{32} 00 .* (\S+)$", host.read("/proc/net/ipv6_route") or "")
    # The other two stand for routes that lead nowhere.
    return sorted({*over4, *over6} - {"lo", "*"})


def site_bridges(host: Host) -> list[str]:
    """Interfaces that begin like Docker's bridges and are not. One such as br-ex leads outside."""
    if (table := host.read("/proc/net/dev")) is None:
        raise Unreadable("/proc/net/dev is missing")
    names = sorted(line.partition(":")[0].strip() for line in table.splitlines())
    return [name for name in names if re.fullmatch(r"br-(?![0-9a-f]{12}$)[\w.-]*", name, re.ASCII)]
