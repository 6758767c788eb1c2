"""Docker's API over TCP, with mutual TLS.

The address and `tlsverify` are always in one file, so that no edit of another file can leave the port open without it.
"""

from __future__ import annotations

import hashlib
from typing import Any

from ..._core import systemd
from ..._core.docker.api import DEFAULT_SOCKET
from ..._core.docker.daemon import UNIT, Daemon
from ..._core.docker.flags import is_tcp, parse_flags
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host
from ..._core.tls import paths
from . import plan
from .evidence import Clients

CHECK = "docker.remote_api"
CLIENTS = "/etc/gpusec/docker-client-ca.pem"
# It sorts after the drop-in that closes an open socket.
DROP_IN = f"/etc/systemd/system/{UNIT}.d/zzz-gpusec-remote-api.conf"
TLS = {"tlsverify": True, "tlscacert": CLIENTS, "tlscert": paths.CERTIFICATE, "tlskey": paths.KEY}


def digest(pem: str) -> str:
    return hashlib.sha256(pem.strip().encode()).hexdigest()


def _is_newer(daemon: Daemon, path: str) -> bool:
    """dockerd reads its certificates only when it starts."""
    info = daemon.host.stat(path)
    return bool(daemon.process and info and info.st_mtime > daemon.process.started())


def loaded_clients(daemon: Daemon) -> Clients | None:
    """None unless the running daemon takes its clients' CA from us."""
    if (daemon.loaded() or {**daemon.configured(), **daemon.running_flags}).get("tlscacert") != CLIENTS:
        return None
    unread = [path for path in (CLIENTS, paths.CERTIFICATE) if _is_newer(daemon, path)]
    return {"digest": digest(daemon.host.read(CLIENTS) or ""), "unread": unread}


def _with_hosts(options: dict[str, Any], *added: str) -> dict[str, Any]:
    local = [each for each in options.get("hosts") or () if not is_tcp(each)]
    return {**options, "hosts": [*(local or [f"unix://{DEFAULT_SOCKET}"]), *added]}


def _refuse_hosts_authority(host: Host, clients: str) -> None:
    """The preflight cannot see which CA is behind a sign command. dockerd trusts an intermediate without its root."""
    # Here, since the probes import this file and loading OpenSSL is slow.
    from ..._core.tls.handshake import ANY_ANCHOR, Unusable, try_out

    try:
        try_out(host, paths.CURRENT, clients, ANY_ANCHOR)
    except Unusable:
        return
    raise Refused(
        "docker_hardening_remote_api_client_ca_file holds a CA that vouches for this host's certificate. Every host "
        "would then be root on every other host, so Docker was not changed. Make a separate CA for Docker's clients."
    )


class RemoteApi:
    """Making one decides everything, and raises Refused. `wanted` has `address` and `clients`, or is empty."""

    def __init__(self, run: Enforcement, daemon: Daemon, site: dict[str, Any], wanted: dict[str, str]) -> None:
        self.run, self.daemon, self.wanted = run, daemon, wanted
        self.drop_in: str | None = None
        is_ours = site.get("tlscacert") == CLIENTS
        others = {key: value for key, value in site.items() if not (is_ours and key in TLS)}
        # daemon.json, less the remote API if that is no longer wanted.
        self.site = _with_hosts(others) if is_ours and not wanted and "hosts" in site else site
        if wanted:
            _refuse_hosts_authority(daemon.host, wanted["clients"])
            self._plan(others)

    def _plan(self, site: dict[str, Any]) -> None:
        command = systemd.command_on_disk(self.daemon.host, UNIT, without=[DROP_IN])
        if not command:
            raise Refused(f"docker_hardening_remote_api needs {UNIT}, and this host has none.")
        flags = parse_flags(command.expanded[1:])
        if taken := sorted(key for key in (*TLS, "tls") if key in site or key in flags):
            raise Refused(
                f'The site already sets "{taken[0]}" for dockerd, in {self.daemon.config_path} or {command.source}. '
                "Remove its TLS options, or turn docker_hardening_remote_api off."
            )
        # dockerd does not start with `hosts` both in its file and as a flag.
        if "hosts" in site:
            return
        is_local = any(not is_tcp(each) for each in flags.get("hosts", ()))
        added = [f"--host=unix://{DEFAULT_SOCKET}"] * (not is_local) + [f"--host={self.wanted['address']}"]
        added += [f"--{key}" if value is True else f"--{key}={value}" for key, value in TLS.items()]
        line = plan.command_without_tcp(command, added)
        if not line:
            raise Refused(f"An environment variable of {UNIT} gives dockerd a TCP address. Remove it there first.")
        self.drop_in = self.run.text(DROP_IN, command=line)

    def withdraw(self) -> bool:
        return not self.wanted and self.run.remove(DROP_IN)

    def laid_over(self, options: dict[str, Any]) -> dict[str, Any]:
        return {**_with_hosts(options, self.wanted["address"]), **TLS} if self.wanted and not self.drop_in else options

    def write_command(self) -> bool:
        """Only right before a start, since a port that is taken would stop dockerd at one that nobody watches."""
        return bool(self.drop_in and self.run.write(DROP_IN, self.drop_in, 0o644, show=False))

    def needs_restart(self) -> bool:
        host = self.daemon.host
        return bool(self.wanted) and (
            self.drop_in != host.read(DROP_IN)
            or digest(host.read(CLIENTS) or "") != digest(self.wanted["clients"])
            or any(_is_newer(self.daemon, path) for path in (CLIENTS, paths.CERTIFICATE))
        )
