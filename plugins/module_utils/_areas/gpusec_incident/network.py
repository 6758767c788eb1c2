"""Cutting the host and its containers off, and joining them again."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core import systemd
from ..._core.blocks import mounts
from ..._core.enforcement import Enforcement, Refused
from ..._core.files import make_folder
from ..._core.guard.paths import BOOT_UNIT
from ..._core.guard.transaction import Guarded
from ..._core.host import NETWORK_FILE_SYSTEMS, Host, Unreadable
from ..._core.ports import includes
from ..._core.sockets import LOOPBACK
from ..._core.state import incident
from ..._core.text import is_within, some
from . import endpoints, rules, tables
from .namespaces import container_networks, has_table, inside
from .passages import Passage, addresses

# SMB, Lustre and NFS.
STORAGE_PORTS = (445, 988, 2049)


def cut(guard: Guarded, passages: Sequence[Passage]) -> None:
    host, text, nft = guard.host, rules.for_host(guard.run, passages), guard.host.which("nft")
    if nft and (trial := host.run(["nft", "--check", "--file", "-"], stdin=text)).status:
        raise Refused(f"nft refuses the rules: {trial.complaint}")
    removal = f"printf %s {shlex.quote(rules.removal())} | nft --file -"
    guard.after_undoing(f"if [ -e {tables.RULES} ]; then nft --file {tables.RULES}; else {removal}; fi || failed=1")
    is_new = guard.write(tables.RULES, text, 0o600)
    for path in (tables.UNIT_PATH, tables.DROP_IN):
        guard.write(path, guard.run.text(path, nft=nft or "/usr/sbin/nft", guard_unit=BOOT_UNIT), 0o644)
    if not os.path.lexists(host.path(tables.UNIT_LINK)):
        if not guard.run.check_mode:
            make_folder(os.path.dirname(host.path(tables.UNIT_LINK)))
        # By a link, since `systemctl enable` reloads systemd.
        link = ["ln", "--symbolic", f"../{tables.UNIT}", tables.UNIT_LINK]
        guard.command(link, f"rm -f {tables.UNIT_LINK}", f"enable {tables.UNIT}")
    recorded = (incident.read(host) or incident.NEW)["rules"]
    if (is_new or not nft or not recorded or tables.loaded(host) != recorded) and guard.reloading("cut the network"):
        host.output(["nft", "--file", tables.RULES])
        reachable = [{"networks": each.networks, "ports": each.ports} for each in passages]
        guard.write(
            incident.PATH, incident.changed(host, rules=tables.loaded(host), reachable=reachable), 0o644, show=False
        )


def _in_containers(run: Enforcement, text: str, cuts: bool) -> list[str]:
    """Gives what went wrong."""
    problems = []
    for process in container_networks(run.host) if run.host.which("nft") else ():
        name = f"container {(process.container() or '')[:12]}"
        try:
            if has_table(process) != cuts and run.change(f"{'cut' if cuts else 'restore'} the network of {name}"):
                done = run.host.run(inside(process, "nft", "--file", "-"), stdin=text)
                problems += [f"{name}: {done.complaint}"] * bool(done.status)
        except Unreadable as error:
            problems += [f"{name}: {error}"] * run.host.exists(f"/proc/{process.pid}/ns/net")
    return problems


def seal(run: Enforcement) -> list[str]:
    """Once the guard has its proof. A container on macvlan, SR-IOV or an eBPF data path passes by the host's rules."""
    if systemd.is_running(run.host) and not systemd.is_active(run.host, tables.UNIT):
        run.run(["systemctl", "start", tables.UNIT])
    return _in_containers(run, rules.for_container(run, addresses(run.host)), cuts=True)


def _is_open(record: Mapping[str, Any], address: str, ports: Sequence[int]) -> bool:
    """Whether the rules let a connection with that machine through, if it has one of these ports at either end."""
    return any(
        any(includes(each["ports"], port) for port in ports) and is_within(address, each["networks"])
        for each in record["reachable"]
    )


def limits(host: Host) -> list[str]:
    """What the cut does not stop, and what it stops that may surprise."""
    devices = host.names("/sys/class/infiniband")
    found = [
        f"RDMA bypasses the firewall, and is NOT cut: disable the switch ports of {some(devices, 16)}"
        if devices
        else "RDMA would bypass the firewall, but the host has no RDMA device"
    ]
    record = incident.read(host) or incident.NEW
    for mount in mounts(host):
        if mount.type.startswith(NETWORK_FILE_SYSTEMS):
            server = re.match(r"(?://)?(\[[^\]]+\]|[^:/@,]*)", mount.source)
            networks = endpoints.resolve(server[1].strip("[]")) if server and server[1] else []
            if not any(_is_open(record, each.partition("/")[0], STORAGE_PORTS) for each in networks):
                found.append(
                    f"{mount.point} hangs until the recovery, unless gpusec_incident_storage covers its servers"
                )
    return found


def _cut_connections(host: Host, record: Mapping[str, Any]) -> list[str]:
    """The far end of each, as ss writes it."""
    own, found = [*LOOPBACK, *addresses(host)], set()
    for line in host.output(["ss", "--no-header", "--numeric", "--tcp", "state", "established"]).splitlines():
        (_near, near_port), (far, far_port) = (end.rpartition(":")[::2] for end in line.split()[2:4])
        address = re.sub(r"[][]|%.*", "", far)
        if not is_within(address, own) and not _is_open(record, address, [int(near_port), int(far_port)]):
            found.add(f"[{address}]:{far_port}" if ":" in address else f"{address}:{far_port}")
    return sorted(found)


def end_cut_connections(run: Enforcement, record: Mapping[str, Any]) -> list[str]:
    """A connection that was idle throughout would come back to life. Gives those that remain."""
    if not record["rules"] or not run.host.exists(tables.RULES):
        return []
    ends = _cut_connections(run.host, record)
    if not ends or not run.change(f"end the connections with {some(ends)}"):
        return []
    for end in ends:
        run.host.run(["ss", "--kill", "--tcp", "dst", end])
    return _cut_connections(run.host, record)


def restore(run: Enforcement) -> None:
    if problems := _in_containers(run, rules.removal(["inet"]), cuts=False):
        raise Refused(f"The network of a container could not be restored: {some(problems)}")
    if systemd.is_active(run.host, tables.UNIT):
        run.run(["systemctl", "stop", tables.UNIT])
    for path in (tables.UNIT_LINK, tables.UNIT_PATH, tables.DROP_IN, tables.RULES):
        run.remove(path)
    if run.host.which("nft") and run.change("restore the network"):
        done = run.host.run(["nft", "--file", "-"], stdin=rules.removal())
        if done.status:
            raise Refused(f"The tables {tables.TABLE} could not be removed: {done.complaint}")
