"""Evidence on NFS. It comes from tables alone, since touching a mount whose server is dead would hang."""

from __future__ import annotations

import re

from ..._core import blocks
from ..._core.host import Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.processes import find_daemon, list_processes
from .evidence import Export, Mount, Nfs

# What exportfs has put in force, with every default spelt out.
EXPORTS = "/var/lib/nfs/etab"
TYPES = ("nfs", "nfs4")
KEPT = re.compile(r"(no)?(suid|dev)|users?|r[ow]|(no_)?(root|all)_squash|(in)?secure|(sec|xprtsec|anonuid)=.*")


def _exports(host: Host) -> list[Export]:
    if host.which("ganesha.nfsd") and find_daemon(list_processes(host), "ganesha.nfsd"):
        raise Unreadable("NFS-Ganesha runs, whose exports are not read")
    return [
        {"path": blocks.unescaped(path), "client": client, "options": list(filter(KEPT.fullmatch, options.split(",")))}
        for path, client, options in re.findall(r"(?m)^(/\S*)\s+([^\s(]*)\((.*)\)", host.read(EXPORTS) or "")
    ]


def _mounts(host: Host) -> list[Mount]:
    mounted = {each.point: (each.source, each.options) for each in blocks.mounts(host) if each.type in TYPES}
    rows = (line.split() for line in (host.read("/etc/fstab") or "").splitlines() if not line.lstrip().startswith("#"))
    listed = {
        blocks.unescaped(row[1]).rstrip("/") or "/": (blocks.unescaped(row[0]), tuple(",".join(row[3:4]).split(",")))
        for row in rows
        if row[2:] and row[2] in TYPES
    }
    return [
        {
            "point": point,
            "source": source,
            "options": list(filter(KEPT.fullmatch, options)),
            "is_mounted": point in mounted,
        }
        for point, (source, options) in {**listed, **mounted}.items()
    ]


def nfs(host: Host, _settings: object) -> Nfs:
    return {"exports": attempt(_exports, host), "mounts": attempt(_mounts, host)}


PROBES: Probes = {"nfs": nfs}
