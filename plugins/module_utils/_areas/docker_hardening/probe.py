"""Evidence on the Docker daemon, the NVIDIA Container Toolkit and running containers."""

from __future__ import annotations

import functools
from typing import Any

from ..._core import systemd
from ..._core.docker import toolkit_calls
from ..._core.docker.daemon import Daemon
from ..._core.docker.flags import open_tcp_hosts
from ..._core.gpu.nodes import group_name
from ..._core.host import Host, attempt
from ..._core.observe import Probes
from ..._core.parallel import side_by_side
from ..._core.permissions import Permissions
from ..._core.processes import user_name
from . import obstacles, remote
from .evidence import Docker, File, Toolkits

# daemon.json can hold proxy passwords and log tokens, so only these keys reach the evidence.
KEPT_OPTIONS = (
    *("authorization-plugins", "cgroup-parent", "debug", "experimental", "icc", "insecure-registries", "iptables"),
    *("live-restore", "log-driver", "log-level", "no-new-privileges", "seccomp-profile", "storage-driver"),
    *("userland-proxy", "userns-remap"),
)
UNITS = ("docker.service", "docker.socket", "containerd.service")
OTHER_SETTINGS = ("/etc/docker/certs.d", "/etc/containerd/config.toml")


def _kept(options: dict[str, Any]) -> dict[str, object]:
    features = options.get("features") or {}
    return {
        **{key: options[key] for key in KEPT_OPTIONS if options.get(key) is not None},
        "cdi": features.get("cdi") is True if isinstance(features, dict) else bool({"cdi", "cdi=true"} & set(features)),
        "open-tcp": open_tcp_hosts(options),
    }


def _files(daemon: Daemon) -> list[File]:
    paths = [daemon.config_path, daemon.config_path.rpartition("/")[0], daemon.api.socket_path]
    infos = {path: daemon.host.stat(path) for path in paths + ([daemon.command.source] if daemon.command else [])}
    return [
        {
            "path": path,
            "mode": info.st_mode & 0o777,
            "owner": user_name(info.st_uid),
            "group": group_name(info.st_gid),
            "socket": path == daemon.api.socket_path,
        }
        for path, info in infos.items()
        if info
    ]


def _obstacles(daemon: Daemon) -> dict[str, str | None]:
    """They only explain a finding, so thousands of containers must not cost the probe its time."""
    finders = {key: functools.partial(obstacles.obstacle, daemon, key) for key in obstacles.FINDERS}
    return side_by_side(dict(finders), daemon.host.timeout / 3)


def _writers(daemon: Daemon) -> dict[str, dict[str, str]]:
    host, permissions = daemon.host, Permissions(daemon.host)
    units = [path for unit in UNITS for path in systemd.files_of(host, unit)]
    programs = [
        daemon.process.program() if daemon.process else None,
        *(daemon.command.expanded[:1] if daemon.command else ()),
    ]
    paths = [daemon.config_path, *OTHER_SETTINGS, *units, *(each for each in programs if each and each.startswith("/"))]
    found = {path: permissions.writers(path) for path in dict.fromkeys(paths)}
    if daemon.process:
        # Its group is there to use it, and access.docker_group judges the members.
        able = permissions.writers(daemon.api.socket_path)
        found[daemon.api.socket_path] = {name: how for name, how in able.items() if not how.startswith("in group")}
    return {path: able for path, able in found.items() if able}


def docker(host: Host, _settings: None) -> Docker:
    daemon = Daemon(host)
    if not daemon.is_present():
        return {"installed": False}
    found: Docker = {
        **_described(daemon),
        "obstacles": _obstacles(daemon),
        "remote": attempt(remote.loaded_clients, daemon),
    }
    others = daemon.others()
    return {**found, "others": [*map(_described, others)]} if others else found


def _described(daemon: Daemon) -> Docker:
    return {
        "installed": True,
        "running": bool(daemon.process),
        "in_force": attempt(lambda: daemon.in_force),
        "loaded": attempt(lambda: None if (options := daemon.loaded()) is None else _kept(options)),
        "configured": attempt(lambda: _kept(daemon.configured())),
        "files": attempt(_files, daemon),
        "writers": attempt(_writers, daemon),
    }


def toolkits(host: Host, _settings: None) -> Toolkits:
    return {"called": toolkit_calls.of_docker(Daemon(host))}


PROBES: Probes = {"docker": docker, "toolkits": toolkits}
