"""The vendors' GPU runtimes that containerd offers to pods."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from typing import Any, TypedDict

from .docker import toolkit
from .docker.toolkit_calls import Toolkit, called_as
from .host import Host, Unreadable
from .processes import Process

DEFAULT_CONFIG = "/etc/containerd/config.toml"
CONTAINERD_ROOT = "/var/lib/containerd"
DEFAULT_SOCKET = "/run/containerd/containerd.sock"
# The plugin's name differs between versions 2 and 3 of the file, and a dump may show both.
DEFAULT_RUNTIME = re.compile(r"plugins\..+\.containerd\.default_runtime_name")
RUNTIME_PROGRAM = re.compile(r"plugins\..+\.containerd\.runtimes\.(.+)\.options\.BinaryName")
AMD_RUNTIME = "amd-container-runtime"


class Runtime(TypedDict):
    name: str
    vendor: str
    is_default: bool
    toolkit: Toolkit | None


class Containerd(TypedDict):
    config: str
    socket: str
    in_force: bool
    runtimes: list[Runtime]


def _path_in_flag(process: Process, name: str) -> str | None:
    named: list[str] = re.findall(rf"\0--?(?:{name[0]}|{name})[\0=]([^\0]+)", "\0" + "\0".join(process.arguments()))
    if not named:
        return None
    # The scheduled scan may not read another process's folder, so that is asked only when it matters.
    cwd = None if named[-1].startswith("/") else process.host.link(f"/proc/{process.pid}/cwd")
    return posixpath.join(cwd or "/", named[-1])


def config_path(process: Process) -> str:
    return _path_in_flag(process, "config") or DEFAULT_CONFIG


def _values(text: str) -> dict[str, str]:
    # Each pattern that is looked for is a short line, and a template in three quotes is none.
    lines = re.sub(r"(?s)(\"\"\"|''').*?\1", "''", text).split("\n")
    return {key: each[3].strip() for _index, key, each in toolkit.assignments(lines, "containerd's configuration")}


def real_socket(host: Host, address: str) -> str:
    return host.real_path(re.sub(r"^/var/run/", "/run/", address.removeprefix("unix://")))


def socket_of(process: Process, config: str) -> str:
    """Where it listens, given its configuration's text."""
    written = (value.strip("\"'") for key, value in _values(config).items() if key.endswith("grpc.address"))
    return real_socket(process.host, _path_in_flag(process, "address") or next(filter(None, written), DEFAULT_SOCKET))


def configured_root(config: str) -> str:
    return _values(config).get("root", "").strip("\"'") or CONTAINERD_ROOT


def root_of(process: Process, config: str) -> str:
    """Where it keeps its images, given its configuration's text."""
    return _path_in_flag(process, "root") or configured_root(config)


def parse_dump(text: str) -> dict[str, Any]:
    """`containerd config dump`. It also holds registries' passwords, so only these few values are taken."""
    values = _values(text)
    if "version" not in values:
        raise Unreadable("`containerd config dump` printed no configuration")
    programs = {key: RUNTIME_PROGRAM.fullmatch(key) for key in values}
    return {
        "imports": re.findall(r"[\"']([^\"']+)[\"']", values.get("imports", "")),
        "serves_pods": not re.search(r"[\"'.]cri[\"']", values.get("disabled_plugins", "")),
        "defaults": [value.strip("\"'") for key, value in values.items() if DEFAULT_RUNTIME.fullmatch(key)],
        "programs": [(match[1], values[key].strip("\"'")) for key, match in programs.items() if match],
    }


def _changed_since(host: Host, path: str, imports: list[str], moment: float) -> bool:
    patterns = [posixpath.join(posixpath.dirname(path), each) for each in imports]
    files = [host.path(path), *(file for each in patterns for file in glob.glob(host.path(each)))]
    # A drop-in that was deleted shows only in its folder. The main file's folder also changes for other reasons.
    # containerd 1 lists the files that it found and not the patterns, so the usual folder is looked at in any case.
    folders = {*map(posixpath.dirname, patterns), f"{posixpath.dirname(path)}/conf.d"} - {posixpath.dirname(path)}
    return any(os.path.exists(each) and os.stat(each).st_ctime >= moment for each in [*files, *map(host.path, folders)])


def _program(host: Host, process: Process) -> str:
    """The one that runs: RKE2 and MicroK8s have their own, off PATH."""
    program = host.link(f"/proc/{process.pid}/exe") or ""
    if not program.endswith(("/containerd", "/containerd (deleted)")):
        raise Unreadable("containerd is part of another program, which is not asked how it is configured")
    return host.path(program.removesuffix(" (deleted)"))


def gpu_runtimes(host: Host, process: Process) -> Containerd | None:
    """None for a containerd that serves no pods, as Docker's may not."""
    program = _program(host, process)
    path = config_path(process)
    if path != DEFAULT_CONFIG and not host.exists(path):
        raise Unreadable(f"{path}, which containerd was started with, is absent")
    done = host.run([program, "--config", host.path(path), "config", "dump"])
    if done.status:
        # Its complaint quotes the file.
        raise Unreadable(f"`containerd --config {path} config dump` exited {done.status}")
    dump = parse_dump(done.stdout)
    in_force = not _changed_since(host, path, dump["imports"], process.started())
    if in_force and not dump["serves_pods"]:
        return None
    runtimes: list[Runtime] = [
        {
            "name": name,
            "vendor": "nvidia" if called else "amd",
            "is_default": name in dump["defaults"],
            "toolkit": called,
        }
        for name, binary in dump["programs"]
        if binary and ((called := called_as(host, binary, process)) or AMD_RUNTIME in binary)
    ]
    return {"config": path, "socket": socket_of(process, done.stdout), "in_force": in_force, "runtimes": runtimes}
