"""The kubelet's settings, worked out as it does: defaults, then its file, then drop-ins, then flags."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

from ..._core.containerd import real_socket
from ..._core.host import Host, Unreadable, attempt
from .evidence import Kubelet, Setting
from .settings_file import UNSET, look_up

MAX_DEPTH = 8
TRUE, FALSE = ("1", "t", "true"), ("0", "f", "false")
CONTAINERD = "unix:///run/containerd/containerd.sock"
GATE = "RotateKubeletServerCertificate"
# Each one's flag, its name in a file, and its default.
SETTINGS: dict[str, tuple[str, str, Any]] = {
    "anonymous": ("anonymous-auth", "authentication.anonymous.enabled", False),
    "authorization": ("authorization-mode", "authorization.mode", "Webhook"),
    "read_only_port": ("read-only-port", "readOnlyPort", 0),
    "server": ("enable-server", "enableServer", True),
    "runtime_endpoint": ("container-runtime-endpoint", "containerRuntimeEndpoint", CONTAINERD),
    "client_ca": ("client-ca-file", "authentication.x509.clientCAFile", ""),
    "certificate": ("tls-cert-file", "tlsCertFile", ""),
    "key": ("tls-private-key-file", "tlsPrivateKeyFile", ""),
    "asks_for_certificate": ("rotate-server-certificates", "serverTLSBootstrap", False),
    "rotates": ("rotate-certificates", "rotateCertificates", False),
    "rotation_gate": ("feature-gates", f"featureGates.{GATE}", True),
    "ciphers": ("tls-cipher-suites", "tlsCipherSuites", []),
    "oldest_tls": ("tls-min-version", "tlsMinVersion", ""),
    "idle_timeout": ("streaming-connection-idle-timeout", "streamingConnectionIdleTimeout", "4h0m0s"),
    "iptables_chains": ("make-iptables-util-chains", "makeIPTablesUtilChains", True),
    "event_rate": ("event-qps", "eventRecordQPS", 50),
    "pod_pids": ("pod-max-pids", "podPidsLimit", -1),
    "seccomp": ("seccomp-default", "seccompDefault", False),
    "node_name": ("hostname-override", "", ""),
    "static_pods": ("pod-manifest-path", "staticPodPath", ""),
    "kubeconfig": ("kubeconfig", "", ""),
}
# With no --config the kubelet keeps its old, open defaults.
WITHOUT_A_FILE = {"anonymous": True, "authorization": "AlwaysAllow", "read_only_port": 10255}
PATHS = ("client_ca", "certificate", "key", "static_pods", "kubeconfig")
LISTS = ("feature-gates", "tls-cipher-suites")
SWITCHES = {flag for flag, _key, default in SETTINGS.values() if isinstance(default, bool)} - {*LISTS}


class Launch(NamedTuple):
    """How a kubelet was started, or would be."""

    arguments: Sequence[str]
    cwd: str = "/"
    # When it read its files. None if it does not run.
    started: float | None = None
    # False where the arguments are worked out from files that have changed since.
    is_as_started: bool = True


def parse_flags(arguments: Sequence[str]) -> dict[str, str]:
    """The last of each counts, but lists add up, and `_` stands for `-`."""
    flags: dict[str, str] = {}
    for argument, following in zip(arguments, [*arguments[1:], ""]):
        name, has_value, value = argument.partition("=")
        if name.startswith("--"):
            name = name[2:].replace("_", "-")
            value = value if has_value else "true" if name in SWITCHES else following
            flags[name] = f"{flags[name]},{value}" if name in LISTS and name in flags else value
    return flags


def _from_flag(kind: type, text: str) -> bool | int | str | list[str]:
    if kind is list:
        return [each for each in text.split(",") if each]
    if kind is bool:
        return text.lower() in TRUE if text.lower() in TRUE + FALSE else text
    return int(text) if kind is int and re.fullmatch("-?[0-9]{1,18}", text) else text


def _drop_ins(host: Host, folder: str, depth: int = 0) -> Iterator[str]:
    """Each folder, and each file that counts, in the order that the kubelet reads them."""
    names = host.names(folder)
    if names is None or depth > MAX_DEPTH:
        raise Unreadable(f"the kubelet's folder {folder} is absent, or nested more than {MAX_DEPTH} deep")
    yield f"{folder}/"
    for path in (f"{folder}/{name}" for name in names):
        if os.path.isdir(host.path(path)) and not os.path.islink(host.path(path)):
            yield from _drop_ins(host, path, depth + 1)
        elif path.endswith(".conf"):
            yield path


def _text(host: Host, path: str) -> str:
    text = host.read(path)
    if text is None or look_up(text, ["kind"], path) != "KubeletConfiguration":
        raise Unreadable(f"{path} is {'absent' if text is None else 'no KubeletConfiguration'}")
    return text


def files_of(host: Host, launch: Launch) -> list[str]:
    """Its file, then its drop-ins. Folders end with a slash."""
    flags = parse_flags(launch.arguments)
    main, folder = (flags.get(name) and posixpath.join(launch.cwd, flags[name]) for name in ("config", "config-dir"))
    return [*([main] if main else []), *(_drop_ins(host, folder.rstrip("/")) if folder else [])]


def settings(host: Host, launch: Launch) -> Kubelet:
    """Each setting's value and source. It is `in_force` unless a file that may have set it has changed since the start."""
    flags, paths, started = parse_flags(launch.arguments), files_of(host, launch), launch.started
    texts = {path: _text(host, path) for path in paths if not path.endswith("/")}
    is_loaded = started is not None and all(info and info.st_ctime < started for info in map(host.stat, paths))
    main = paths[0] if flags.get("config") else None
    # This flag can only turn its setting on.
    if flags.get("seccomp-default", "").lower() in FALSE:
        del flags["seccomp-default"]
    gates = re.findall(rf"\b{GATE} *= *(\w+)", flags.pop("feature-gates", ""))
    flags.update({"feature-gates": gates[-1]} if gates else {})

    def read(name: str) -> Setting:
        flag, key, default = SETTINGS[name]
        value, source, folder = default, "by default", launch.cwd
        if name in WITHOUT_A_FILE and not main:
            value, source = WITHOUT_A_FILE[name], "for want of --config"
        if flag in flags:
            value, source = _from_flag(type(default), flags[flag]), f"by --{flag}"
        else:
            for path, text in texts.items() if key else ():
                written = look_up(text, key.split("."), path)
                if written is not UNSET:
                    # In a file, a duration of zero stands for the default.
                    is_blank = written in (None, "") or (
                        name == "idle_timeout" and not re.search("[1-9]", str(written))
                    )
                    value, source, folder = (
                        default if is_blank else written,
                        f"by {path}",
                        posixpath.dirname(path) if path == main else launch.cwd,
                    )
        if type(value) is not type(default):
            raise Unreadable(f"{key} has a value of the wrong kind, set {source}")
        value = posixpath.join(folder, value) if name in PATHS and value else value
        in_force = launch.is_as_started and (is_loaded or (started is not None and flag in flags))
        found = {"value": value, "source": source, "in_force": in_force}
        return cast(Setting, {**found, "socket": real_socket(host, value)} if name == "runtime_endpoint" else found)

    return cast(Kubelet, {name: attempt(read, name) for name in SETTINGS})
