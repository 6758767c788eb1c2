"""The kubelet's settings, worked out as it does: defaults, then its file, then drop-ins, then flags."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Sequence

from ..._core.containerd import real_socket
from ..._core.host import Host, Unreadable
from .evidence import Kubelet, Setting
from .settings_file import UNSET, look_up

MAX_DEPTH = 8
TRUE, FALSE = ("1", "t", "true"), ("0", "f", "false")
CONTAINERD = "unix:///run/containerd/containerd.sock"
SWITCHES = ("anonymous-auth", "enable-server")


def parse_flags(arguments: Sequence[str]) -> dict[str, str]:
    """The last of each counts, and `_` stands for `-`."""
    flags = {}
    for argument, following in zip(arguments, [*arguments[1:], ""]):
        name, has_value, value = argument.partition("=")
        if name.startswith("--"):
            name = name[2:].replace("_", "-")
            flags[name] = value if has_value else "true" if name in SWITCHES else following
    return flags


def _from_flag(kind: type, text: str) -> bool | int | str:
    if kind is bool:
        return text.lower() in TRUE if text.lower() in TRUE + FALSE else text
    return int(text) if kind is int and re.fullmatch("[0-9]{1,5}", text) else text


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


def settings(host: Host, arguments: Sequence[str], cwd: str = "/", started: float | None = None) -> Kubelet:
    """Each setting's value and source. It is `in_force` unless a file that may have set it changed after `started`."""
    flags = parse_flags(arguments)
    main, folder = (flags.get(name) and posixpath.join(cwd, flags[name]) for name in ("config", "config-dir"))
    paths = [*([main] if main else []), *(_drop_ins(host, folder.rstrip("/")) if folder else [])]
    texts = {path: _text(host, path) for path in paths if not path.endswith("/")}
    is_loaded = started is not None and all(info and info.st_ctime < started for info in map(host.stat, paths))

    def read(flag: str, key: str, default: bool | int | str, without_a_file: bool | int | str) -> Setting:
        value, source = (default, "by default") if main else (without_a_file, "for want of --config")
        if flag in flags:
            value, source = _from_flag(type(default), flags[flag]), f"by --{flag}"
        else:
            for path, text in texts.items():
                written = look_up(text, key.split("."), path)
                if written is not UNSET:
                    value, source = default if written in (None, "") else written, f"by {path}"
        if type(value) is not type(default):
            raise Unreadable(f"{key} has a value of the wrong kind, set {source}")
        return {"value": value, "source": source, "in_force": is_loaded or (started is not None and flag in flags)}

    endpoint = read("container-runtime-endpoint", "containerRuntimeEndpoint", CONTAINERD, CONTAINERD)
    # With no --config the kubelet keeps its old, open defaults.
    return {
        "anonymous": read("anonymous-auth", "authentication.anonymous.enabled", False, without_a_file=True),
        "authorization": read("authorization-mode", "authorization.mode", "Webhook", without_a_file="AlwaysAllow"),
        "read_only_port": read("read-only-port", "readOnlyPort", 0, without_a_file=10255),
        "server": read("enable-server", "enableServer", True, without_a_file=True),
        "runtime_endpoint": {**endpoint, "socket": real_socket(host, str(endpoint["value"]))},
    }
