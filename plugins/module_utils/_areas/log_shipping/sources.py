"""The files that the forwarder should be reading, and whether it is."""

from __future__ import annotations

import glob
from typing import Any

from ..._core import auditd
from ..._core.docker.daemon import Daemon
from ..._core.host import Host
from ..._core.processes import Process
from ..._core.text import pairs


def _auditd_settings(host: Host) -> dict[str, str]:
    return auditd.parse_config(host.read(auditd.CONFIG) or "")


def places(host: Host, settings: dict[str, Any]) -> dict[str, str]:
    """Where other programs' settings put their logs."""
    found = {"audit_log": _auditd_settings(host)["log_file"]}
    if settings["containers"]:
        found["docker_root"] = str(Daemon(host).configured().get("data-root") or "/var/lib/docker").rstrip("/")
    return found


def _unread_bytes(host: Host, process: Process, log: str) -> int | None:
    """None if it has the log open under no name. For a moment after a rotation it has only the old one."""
    folder, log = f"/proc/{process.pid}", host.real_path(log)
    read = {}
    for number in host.names(f"{folder}/fd") or ():
        target = host.link(f"{folder}/fd/{number}") or ""
        if target == log or target.startswith(f"{log}."):
            read[target] = int(pairs(host.read(f"{folder}/fdinfo/{number}") or "").get("pos", 0))
    sizes = {path: info.st_size for path in {log, *read} if (info := host.stat(path))}
    return sum(max(0, size - read.get(path, 0)) for path, size in sizes.items()) if read else None


def observe(host: Host, process: Process, settings: dict[str, Any]) -> dict[str, Any]:
    now, docker = places(host, settings), Daemon(host)
    paths = [api["path"] for api in settings["api_logs"] if api["path"]]
    has_docker = settings["containers"] and docker.is_present()
    return {
        "places": now,
        # A container has no audit log of its own.
        "needs_audit_log": not host.is_container() or host.exists(now["audit_log"]),
        "lacks_auditd": not host.is_container() and not auditd.daemon(host),
        "auditd_writes": _auditd_settings(host)["write_logs"] == "yes",
        "unread_audit_bytes": _unread_bytes(host, process, now["audit_log"]),
        "docker_log_driver": str(docker.configured().get("log-driver") or "json-file") if has_docker else None,
        "unmatched": [path for path in paths if not next(glob.iglob(host.path(path)), None)],
    }
