"""The files that the forwarder should be reading, and whether it is."""

from __future__ import annotations

import contextlib
import glob
import grp
import os
import stat
from pathlib import PurePath
from typing import Any

from ..._core import auditd
from ..._core.docker.daemon import Daemon
from ..._core.host import Host
from ..._core.processes import Process
from ..._core.text import pairs
from .evidence import Sources

# The kernel follows no more.
MOST_LINKS = 40


def _auditd_settings(host: Host) -> dict[str, str]:
    return auditd.parse_config(host.read(auditd.CONFIG) or "")


def places(host: Host, settings: dict[str, Any]) -> dict[str, str]:
    """Where other programs' settings put their logs."""
    found = {"audit_log": _auditd_settings(host)["log_file"]}
    if settings["containers"]:
        found["docker_root"] = str(Daemon(host).configured().get("data-root") or "/var/lib/docker").rstrip("/")
    return found


def _is_open_to_others(folder: os.stat_result) -> bool:
    """An ACL that lets somebody write shows as the group's bit."""
    writers = stat.S_IWGRP | stat.S_IWOTH
    # Ubuntu opens /var/log to the group of rsyslog's own account.
    with contextlib.suppress(KeyError):
        writers = stat.S_IWOTH if folder.st_gid == grp.getgrnam("syslog").gr_gid else writers
    return bool(folder.st_uid not in (0, os.geteuid()) or folder.st_mode & writers)


def _open_folder(host: Host, pattern: str, links: int = 0) -> str | None:
    """The first folder on the way to these files in which another account than root could put a link."""
    for step in reversed([PurePath(pattern), *PurePath(pattern).parents]):
        for real in glob.iglob(host.path(str(step))):
            path = real[len(host.root.rstrip("/")) :]
            if os.path.islink(real) and links < MOST_LINKS:
                target = os.path.join(host.real_path(os.path.dirname(path)), host.link(path) or "")
                if found := _open_folder(host, glob.escape(target), links + 1):
                    return found
            elif (info := host.stat(path)) and stat.S_ISDIR(info.st_mode) and _is_open_to_others(info):
                return path
    return None


def unsafe_api_logs(host: Host, settings: dict[str, Any]) -> dict[str, str]:
    """rsyslog follows links, as root. Whoever can plant one could have it send any file, such as the host's key."""
    reasons = {}
    for path in filter(None, (api["path"] for api in settings["api_logs"])):
        if folder := _open_folder(host, path):
            reasons[path] = f"an account other than root can put a link into {folder!a}"
        elif not glob.glob(host.path(os.path.dirname(path))):
            reasons[path] = "its folder does not exist, so nobody can tell who will write to it"
    return reasons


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


def observe(host: Host, process: Process, settings: dict[str, Any]) -> Sources:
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
        "unsafe": unsafe_api_logs(host, settings),
    }
