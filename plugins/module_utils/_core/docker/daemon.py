"""The Docker daemon: what is configured, what it loaded, and what it says is in force."""

from __future__ import annotations

import functools
import json
import re
from typing import Any, TypedDict

from .. import records, systemd
from ..deferred import STATE_FOLDER
from ..host import Host, Unreadable, attempt
from ..processes import Process, find_daemon, list_processes
from ..text import version_key
from . import seccomp
from .api import DockerApi
from .flags import DEFAULT_CONFIG, open_tcp_hosts, parse_flags, verifies_clients

UNIT = "docker.service"
DOCKER_ROOT = "/var/lib/docker"
# daemon.json as the running daemon loaded it, kept while the file itself waits for a restart.
LOADED_COPY = f"{STATE_FOLDER}/docker-loaded.json"
SHAPES = {
    **dict.fromkeys(("hosts", "insecure-registries", "authorization-plugins", "storage-opts"), list),
    **dict.fromkeys(("features", "default-ulimits", "log-opts", "runtimes"), dict),
}
# Under the names that daemon.json uses, where it has one.
InForce = TypedDict(
    "InForce",
    {
        "version": str,
        "swarm": bool,
        "icc": bool,
        "userns-remap": bool,
        "no-new-privileges": bool,
        "seccomp": str,
        "seccomp-is-open": bool,
        "live-restore": bool,
        "debug": bool,
        "experimental": bool,
        "storage-driver": str,
        "log-driver": str,
        "authorization-plugins": list[str],
        "insecure-registries": list[str],
        "cdi": bool,
        "default-runtime": "str | None",
        "open-tcp": list[str],
    },
    total=False,
)


def _without_repeats(items: list[tuple[str, Any]]) -> dict[str, Any]:
    seen: dict[str, Any] = {}
    for key, value in items:
        if key in seen:
            raise ValueError(f'"{key}" is given twice')
        seen[key] = value
    return seen


def parse_config(text: str | None, path: str) -> dict[str, Any]:
    fix = "Correct the file, and check it with `python3 -m json.tool`."
    text = (text or "").removeprefix("\ufeff")
    try:
        options = json.loads(text if text.strip() else "{}", object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"{path} is malformed: {error}. {fix}") from error
    if not isinstance(options, dict):
        raise Unreadable(f"{path} is malformed: it must hold one JSON object. {fix}")
    for key, shape in SHAPES.items():
        value = options.get(key)
        has_shape = isinstance(value, list) if shape is list else isinstance(value, dict)
        if value is not None and not (has_shape and all(isinstance(item, str) for item in value)):
            raise Unreadable(
                f'{path} is malformed: "{key}" must be {"a list of strings" if shape is list else "an object"}. {fix}'
            )
    return options


class Daemon:
    """One look at the daemon. Make a new one after a change."""

    def __init__(self, host: Host, processes: list[Process] | None = None, further: Process | None = None) -> None:
        """It is the one of docker.service, unless `further` is another among the host's processes."""
        self.host, self.is_further = host, bool(further)
        self.processes = processes or list_processes(host)
        named = sorted(
            (each for each in self.processes if each.name == "dockerd"), key=lambda each: not each.is_of_unit(UNIT)
        )
        self.process: Process | None = further or find_daemon(named, "dockerd")
        self.command = None if further else systemd.start_command(host, UNIT)
        self.running_flags = parse_flags(self.process.arguments()) if self.process else {}
        self.next_flags = parse_flags(self.command.expanded[1:]) if self.command else self.running_flags
        self.config_path = str({**self.running_flags, **self.next_flags}.get("config-file", DEFAULT_CONFIG))

    def others(self) -> list[Daemon]:
        """Every further dockerd that runs as root on the host itself."""
        named = [each for each in self.processes if each.name == "dockerd" and each != self.process]
        pids = {each.pid for each in (*named, self.process) if each}
        # A child has its parent's name until it has started another program.
        own = [each for each in named if each.parent not in pids and find_daemon([each], "dockerd")]
        return [Daemon(self.host, self.processes, each) for each in own]

    def is_present(self) -> bool:
        runs = any(each.name == "dockerd" and not each.container() for each in self.processes)
        return bool(runs or self.host.which("dockerd") or self.command)

    @functools.cached_property
    def config_text(self) -> str | None:
        return self.host.read(self.config_path)

    def configured(self) -> dict[str, Any]:
        """The options that the next start would have."""
        return {**parse_config(self.config_text, self.config_path), **self.next_flags}

    def configured_with(self, flags: dict[str, Any]) -> dict[str, Any]:
        """The options of a dockerd that would be started with these flags."""
        path = str(flags.get("config-file", DEFAULT_CONFIG))
        return {**parse_config(self.host.read(path), path), **flags}

    def identity(self) -> str | None:
        """Tells one run of the daemon from every other."""
        boot = self.host.boot_id()
        return f"{boot} {self.process.pid} {self.process.start_ticks}" if self.process else None

    def _config_changed_at(self) -> float:
        info = self.host.stat(self.config_path)
        if info:
            return info.st_ctime
        # A deletion shows only as a change to the folder that none of its files accounts for.
        folder = self.config_path.rpartition("/")[0]
        changed = self.host.stat(folder)
        entries = [self.host.stat(f"{folder}/{name}") for name in self.host.names(folder) or ()]
        if not changed or any(entry and abs(entry.st_ctime - changed.st_ctime) < 1 for entry in entries):
            return 0
        return changed.st_ctime

    def loaded_text(self) -> str | None:
        """The file as the running daemon read it; None if that cannot be known."""
        if not self.process:
            return None
        if self._config_changed_at() < self.process.started():
            return self.config_text or ""
        copy = records.read(self.host, LOADED_COPY, ["daemon", "text"], "Delete it, and run harden again")
        return str(copy["text"]) if copy and copy["daemon"] == self.identity() else None

    def loaded(self) -> dict[str, Any] | None:
        text = self.loaded_text()
        return None if text is None else {**parse_config(text, self.config_path), **self.running_flags}

    @functools.cached_property
    def api(self) -> DockerApi:
        if not self.process:
            raise Unreadable("Docker is installed, but no dockerd runs as root")
        try:
            options = self.loaded() or self.configured()
        except Unreadable:
            options = self.running_flags
        hosts = options.get("hosts") or ["unix://"]
        is_local = any(each.startswith("unix://" if self.is_further else ("unix://", "fd://")) for each in hosts)
        # The usual socket would then be another daemon's, and a connection might start that.
        if not is_local and (self.is_further or systemd.is_active(self.host, "docker.socket")):
            raise Unreadable("a dockerd runs that names no local socket at which to ask it")
        return DockerApi(self.host, options)

    def socket_unit_ports(self) -> list[str]:
        """The TCP addresses that `docker.socket` hands to the daemon."""
        if not systemd.is_active(self.host, "docker.socket"):
            return []
        listens = self.host.output(["systemctl", "show", "--property=Listen", "docker.socket"])
        return re.findall(r"(?m)^Listen=([^/@]\S*) ", listens)

    def _open_tcp(self, info: dict[str, Any]) -> list[str]:
        options = self.loaded() or self.running_flags
        # The daemon warns of each such listener, also when the file that named it has since changed.
        warned = re.findall(r"API is accessible on https?://(\S+) without", " ".join(info.get("Warnings") or ()))
        addresses = [host.removeprefix("tcp://") for host in open_tcp_hosts(options)]
        if not verifies_clients(options) and not self.is_further:
            addresses += self.socket_unit_ports()
        return sorted({*warned, *addresses})

    @functools.cached_property
    def in_force(self) -> InForce:
        """What the API tells."""
        info = self.api.get("/info")
        security = {option.split(",")[0].removeprefix("name="): option for option in info.get("SecurityOptions") or ()}
        registries = info.get("RegistryConfig") or {}
        insecure = [name for name, index in (registries.get("IndexConfigs") or {}).items() if not index.get("Secure")]
        insecure += [
            cidr for cidr in registries.get("InsecureRegistryCIDRs") or () if cidr not in ("127.0.0.0/8", "::1/128")
        ]
        bridge = self.api.find("/networks/bridge")
        found: InForce = {
            "version": info["ServerVersion"],
            "swarm": (info.get("Swarm") or {}).get("LocalNodeState") not in (None, "", "inactive"),
            "icc": bool(bridge) and bridge["Options"].get("com.docker.network.bridge.enable_icc") != "false",
            "userns-remap": "userns" in security,
            "seccomp": security["seccomp"].partition("profile=")[2] or "default"
            if "seccomp" in security
            else "unconfined",
            "live-restore": info["LiveRestoreEnabled"],
            "debug": info["Debug"],
            "experimental": info["ExperimentalBuild"],
            "storage-driver": info["Driver"],
            "log-driver": info["LoggingDriver"],
            "authorization-plugins": info["Plugins"].get("Authorization") or [],
            "insecure-registries": sorted(insecure),
            "cdi": bool(info.get("CDISpecDirs")),
            "default-runtime": info.get("DefaultRuntime"),
            "open-tcp": self._open_tcp(info),
        }
        if found["seccomp"] not in seccomp.NAMED:
            found["seccomp-is-open"] = attempt(seccomp.is_open_file, self.host, found["seccomp"])
        # Older daemons do not tell.
        if version_key(info["ServerVersion"]) >= (23,):
            found["no-new-privileges"] = "no-new-privileges" in security
        return found
