"""Which NVIDIA Container Toolkit a runtime calls, and which configuration that one reads."""

from __future__ import annotations

import posixpath
import re
import stat
from collections.abc import Iterator
from typing import Any, TypedDict

from ..host import PROGRAM_FOLDERS, Host, Unreadable, attempt
from ..processes import Process, find_daemon
from . import toolkit
from .daemon import Daemon

HOOK = "nvidia-container-runtime-hook"
PROGRAM = re.compile(r"(?<![\w./-])(?:/[\w./+-]+/)?nvidia-container-(?:runtime|toolkit)[\w.-]*(?![\w./-])")
# What names the file, in the order in which the toolkit asks.
SELECTORS = ("-config", "NVIDIA_CTK_CONFIG_FILE_PATH", "XDG_CONFIG_HOME")
SELECTION = re.compile(rf"""(?<!\w)({"|".join(SELECTORS)})[ =]["']?([^\s"']+)""")
BELOW_CONFIG_HOME = "nvidia-container-runtime/config.toml"
MAX_WRAPPERS, MAX_WRAPPER_BYTES = 4, 1 << 16


class Toolkit(TypedDict):
    program: str
    # Of its configuration.
    path: str
    settings: dict[str, bool]


def _locate(host: Host, program: str, folders: list[str]) -> str | None:
    paths = (posixpath.join(folder, program) for folder in folders)
    return next((host.real_path(path) for path in paths if host.exists(path)), None)


def _script(host: Host, path: str) -> str:
    info = host.stat(path)
    is_small = info and stat.S_ISREG(info.st_mode) and info.st_size < MAX_WRAPPER_BYTES
    text = (host.read(path) or "") if is_small else ""
    return re.sub(r"(?m)^\s*#.*", "", text) if text.startswith("#!") else ""


def _settings(host: Host, path: str) -> dict[str, bool]:
    if not re.fullmatch(r"/[^$`]*", path):
        raise Unreadable("a script or a variable chooses the toolkit's configuration in a way that is not read here")
    text = host.read(path) or ""
    return {**toolkit.parse(text, path), toolkit.CONTAINERS_LDCONFIG: toolkit.runs_containers_ldconfig(text)}


def called_as(host: Host, program: str, caller: Process | None) -> Toolkit | None:
    """Follows links and wrapper scripts, which the GPU Operator installs. None if they lead to no toolkit."""
    chosen = caller.environment() if caller else {}
    folders, chain = chosen.get("PATH", ":".join(PROGRAM_FOLDERS)).split(":"), [program]
    while len(chain) < 2 * MAX_WRAPPERS and (path := _locate(host, chain[-1], folders)):
        program, script = path, _script(host, path)
        chosen.update(SELECTION.findall(script))
        folders.insert(0, posixpath.dirname(path))
        chain += [path, *PROGRAM.findall(script)[-1:]]
        if chain[-1] == path:
            break
    if not any(PROGRAM.match(posixpath.basename(each)) for each in chain):
        return None
    beside = posixpath.join(posixpath.dirname(program), ".config")
    home = chosen.get(SELECTORS[2]) or (beside if host.exists(f"{beside}/{BELOW_CONFIG_HOME}") else "/etc")
    config = chosen.get(SELECTORS[0]) or chosen.get(SELECTORS[1]) or posixpath.join(home, BELOW_CONFIG_HOME)
    return {"program": program, "path": config, "settings": attempt(_settings, host, config)}


def _programs(runtimes: Any) -> Iterator[str]:
    """Of daemon.json, the API's answer, or the flags, which have a list."""
    if isinstance(runtimes, list):
        yield from (each.partition("=")[2] for each in runtimes)
    else:
        for each in (runtimes or {}).values():
            yield each.get("path") or (each.get("options") or {}).get("BinaryName") or ""


def _runtimes(daemon: Daemon) -> Iterator[str]:
    yield from _programs(daemon.configured().get("runtimes"))
    if daemon.process:
        # Asking costs the daemon several programs, so it is asked only if its file has changed.
        loaded = daemon.loaded()
        yield from _programs(daemon.api.get("/info").get("Runtimes") if loaded is None else loaded.get("runtimes"))


def of_docker(daemon: Daemon) -> list[Toolkit]:
    """Those of each daemon's runtimes, and the one on PATH, which serves `--gpus` and other engines."""
    host, programs = daemon.host, {program for each in (daemon, *daemon.others()) for program in _runtimes(each)}
    starter = find_daemon(daemon.processes, "containerd") or daemon.process
    found = [called_as(host, program, starter) for program in sorted(filter(None, programs))]
    hook = called_as(host, HOOK, daemon.process)
    if hook and (hook["program"] != HOOK or (not any(found) and toolkit.is_installed(host))):
        found.append(hook)
    return list(filter(None, found))
