"""Why a default of the role would break what the site has. The role and the audit both ask here."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from ..._core.docker.containers import inspect_all
from ..._core.docker.daemon import DOCKER_ROOT, Daemon
from ..._core.docker.flags import open_tcp_hosts
from ..._core.docker.requests import tcp_clients
from ..._core.host import Host
from ..._core.text import some

DOCKERS_INTERFACE = re.compile(r"docker0|docker_gwbridge|br-[0-9a-f]{12}")
GLOBAL_SCOPE = "00"


def _chosen_otherwise(daemon: Daemon, key: str, wanted: Any) -> Iterator[str]:
    value = daemon.configured().get(key)
    if value not in (None, wanted):
        source = daemon.command.source if daemon.command and key in daemon.next_flags else daemon.config_path
        yield f"the site sets {key} otherwise, in {source}"


def _other_bridges(daemon: Daemon) -> Iterator[str]:
    """With icc or the proxy off, dockerd has the firewall filter every bridge, and its own rules then drop the others' traffic."""
    host = daemon.host
    if host.value("/proc/sys/net/bridge/bridge-nf-call-iptables") != "1":
        bridges = [
            name
            for name in host.names("/sys/class/net") or ()
            if not DOCKERS_INTERFACE.fullmatch(name)
            and name != daemon.configured().get("bridge")
            and host.names(f"/sys/class/net/{name}/brif")
        ]
        if bridges:
            yield f"Docker's firewall rules would begin to filter the bridge {some(bridges)}"


def _has_ipv6_address(host: Host) -> bool:
    rows = map(str.split, (host.read("/proc/net/if_inet6") or "").splitlines())
    return any(row[3] == GLOBAL_SCOPE and not DOCKERS_INTERFACE.fullmatch(row[5]) for row in rows)


def _publishes_on_ipv6(inspected: dict[str, Any]) -> bool:
    bindings = (inspected["HostConfig"].get("PortBindings") or {}).values()
    return any(":" in (each.get("HostIp") or "") for of_port in bindings for each in of_port or ())


def _icc(daemon: Daemon) -> Iterator[str]:
    options = daemon.configured()
    if options.get("iptables") is False or (options.get("ipv6") and options.get("ip6tables") is False):
        yield "dockerd does not start with icc off while iptables is off"
    yield from _other_bridges(daemon)


def _userland_proxy(daemon: Daemon) -> Iterator[str]:
    options = daemon.configured()
    if options.get("iptables") is False:
        yield "with iptables off, published ports work only through the proxy"
    yield from _chosen_otherwise(daemon, "userland-proxy", False)
    if ":" in str(options.get("ip", "")) or _has_ipv6_address(daemon.host):
        yield "clients on IPv6 reach the published ports of IPv4 networks only through the proxy"
    yield from _other_bridges(daemon)
    # Each container takes a request, and once the proxy is off none can rely on it.
    has_proxy = daemon.process and (daemon.loaded() or {}).get("userland-proxy") is not False
    containers = inspect_all(daemon.api, stopped_too=True) if has_proxy else []
    if names := [each["Name"].lstrip("/") for each in containers if _publishes_on_ipv6(each)]:
        yield f"container {some(names)} publishes a port on an IPv6 address, which needs the proxy"


def _live_restore(daemon: Daemon) -> Iterator[str]:
    swarm_state = f"{daemon.configured().get('data-root') or DOCKER_ROOT}/swarm/docker-state.json"
    if daemon.in_force["swarm"] if daemon.process else daemon.host.exists(swarm_state):
        yield "a Swarm node's dockerd does not start with it"
    yield from _chosen_otherwise(daemon, "live-restore", True)


def _cdi(daemon: Daemon) -> Iterator[str]:
    features = daemon.configured().get("features") or {}
    if isinstance(features, dict):
        if features.get("cdi") is False:
            yield f"the site turns it off, in {daemon.config_path}"
    elif not {"cdi", "cdi=true"} & set(features):
        yield "dockerd's features are set by flags, and it does not start with more in its file"


def _by_flag(key: str, wanted: Any) -> Callable[[Daemon], Iterator[str]]:
    """In the file, the role does replace it: no job relies on how the daemon logs."""
    return lambda daemon: _chosen_otherwise(daemon, key, wanted) if key in daemon.next_flags else iter(())


def _open_tcp(daemon: Daemon) -> Iterator[str]:
    ports = [address.rpartition(":")[2] for address in open_tcp_hosts(daemon.configured())]
    if not ports:
        return
    host, numbers = daemon.host, {int(port) if port.isdigit() else 2375 for port in ports}
    clients = tcp_clients(daemon.process) if daemon.process else []
    if peers := sorted({each.peer for each in clients if each.port in numbers}):
        yield f"a client at {some(peers)} is connected to it"
    for path in ("/etc/environment", *(f"/etc/profile.d/{name}" for name in host.names("/etc/profile.d") or ())):
        text = host.read(path) if path.endswith(("environment", ".sh")) else None
        if re.search(r"""(?m)^\s*(export\s+)?DOCKER_HOST=["']?tcp://""", text or ""):
            yield f"{path} points DOCKER_HOST at a TCP address"


FINDERS: dict[str, Callable[[Daemon], Iterator[str]]] = {
    "icc": _icc,
    "userland-proxy": _userland_proxy,
    "live-restore": _live_restore,
    "cdi": _cdi,
    "log-level": _by_flag("log-level", "info"),
    "debug": _by_flag("debug", False),
    "open-tcp": _open_tcp,
}


def obstacle(daemon: Daemon, key: str) -> str | None:
    return next(FINDERS[key](daemon), None)
