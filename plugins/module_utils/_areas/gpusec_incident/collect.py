"""Reading a host's volatile state. Nothing is written to its disks: it all travels in the module's answer."""

from __future__ import annotations

import base64
import functools
import hashlib
import json
import os
import zlib
from collections.abc import Callable
from typing import Any

from ..._core.clock import stamp
from ..._core.files import digest
from ..._core.freezing.work import Work
from ..._core.gpu import facts
from ..._core.host import Host, Unreadable, attempt
from ..._core.parallel import failure, side_by_side
from ..._core.processes import Process, user_name
from .namespaces import container_networks, inside

# Of anything longer, the end is kept.
MAX_ITEM_BYTES = 16 << 20
MAX_PROGRAM_BYTES = 1 << 30
JOURNAL_LINES = 50_000
FILES = {
    "modules.txt": "/proc/modules",
    "kernel-command-line.txt": "/proc/cmdline",
    "kernel-taint.txt": "/proc/sys/kernel/tainted",
    "mounts.txt": "/proc/1/mountinfo",
    "ld.so.preload": "/etc/ld.so.preload",
    "audit.log": "/var/log/audit/audit.log",
    "auth.log": "/var/log/auth.log",
    "secure.log": "/var/log/secure",
}
SOCKETS = ("ss", "--all", "--numeric", "--processes", "--extended")
COMMANDS = {
    "sockets.txt": SOCKETS,
    "addresses.txt": ("ip", "address"),
    "routes.txt": ("ip", "route", "show", "table", "all"),
    "neighbours.txt": ("ip", "neighbour"),
    "kernel.log": ("dmesg", "--time-format=iso"),
    "logins.txt": ("loginctl", "list-sessions", "--no-pager"),
    "units.txt": ("systemctl", "list-units", "--all", "--no-pager", "--full"),
}
# A host that lacks one of these programs has nothing to tell.
IF_INSTALLED = {
    "nvidia-smi.xml": ("nvidia-smi", "-q", "-x"),
    "firewall.txt": ("nft", "list", "ruleset"),
    "slurm-jobs.txt": ("squeue", "--all", "--nodelist=localhost", "--format=%A %u %a %T %S %L %N %Z %o"),
}


def _json(value: Any) -> bytes:
    return json.dumps(value, indent=1).encode() + b"\n"


def _about(work: Work, process: Process) -> dict[str, Any]:
    host, folder, container, login = work.host, f"/proc/{process.pid}", process.container(), work.login_uid(process)
    return {
        "pid": process.pid,
        "parent": process.parent,
        "name": process.name,
        "uid": process.uid(),
        "user": user_name(process.uid()),
        "login_user": None if login is None else user_name(login),
        "job": work.job(process),
        "container": container,
        "container_names": work.names.get(container or "", []),
        "gpus": attempt(process.gpu_devices),
        "started": stamp(process.started()),
        "program": attempt(host.link, f"{folder}/exe"),
        "folder": attempt(host.link, f"{folder}/cwd"),
        "command": attempt(lambda: (host.read(f"{folder}/cmdline") or "").rstrip("\0").split("\0")),
        "control_groups": (host.read(f"{folder}/cgroup") or "").split(),
    }


def _program_digests(host: Host, holders: list[Process]) -> bytes:
    """Through /proc, which still has a program that was deleted."""
    by_file: dict[tuple[int, int], str] = {}
    found = {}
    for process in holders:
        path = f"/proc/{process.pid}/exe"
        info = host.stat(path)
        if info and info.st_size <= MAX_PROGRAM_BYTES:
            if (info.st_dev, info.st_ino) not in by_file:
                with open(host.path(path), "rb") as file:
                    by_file[info.st_dev, info.st_ino] = digest(file)
            found[process.pid] = by_file[info.st_dev, info.st_ino]
    return _json(found)


def _end_of(host: Host, path: str) -> bytes:
    with open(host.path(path), "rb") as file:
        if (size := os.fstat(file.fileno()).st_size) > MAX_ITEM_BYTES:
            file.seek(size - MAX_ITEM_BYTES - 1)
        return file.read(MAX_ITEM_BYTES + 1)


def _output(host: Host, *argv: str) -> bytes:
    return host.output(argv).encode()


def _container_sockets(host: Host) -> bytes:
    return _json({each.container(): attempt(host.output, inside(each, *SOCKETS)) for each in container_networks(host)})


def _readers(host: Host, hours: int) -> dict[str, Callable[[], bytes]]:
    work = functools.cache(lambda: Work(host))

    def holders() -> list[Process]:
        return [each for each in work().processes.values() if attempt(each.gpu_devices)]

    # Newest first, since with both limits some versions of journalctl keep the oldest lines.
    limits = (f"--since=-{hours}h", f"--lines={JOURNAL_LINES}")
    journal = ("journalctl", "--output=short-iso-precise", "--reverse", *limits)
    commands = {**COMMANDS, **{name: argv for name, argv in IF_INSTALLED.items() if host.which(argv[0])}}
    if host.names("/sys/class/infiniband"):
        commands["rdma.txt"] = ("rdma", "resource", "show", "qp")
    return {
        "gpu-processes.json": lambda: _json([_about(work(), each) for each in holders()]),
        "gpu-programs.json": lambda: _program_digests(host, holders()),
        "processes.json": lambda: _json([_about(work(), each) for each in work().processes.values()]),
        "container-sockets.json": lambda: _container_sockets(host),
        "firmware.json": lambda: _json(facts.collect(host)._asdict()),
        "journal.log": lambda: "".join(reversed(host.output(journal).splitlines(keepends=True))).encode(),
        **{name: functools.partial(_output, host, *argv) for name, argv in commands.items()},
        **{name: functools.partial(_end_of, host, path) for name, path in FILES.items() if host.exists(path)},
    }


def collect(host: Host, hours: int) -> dict[str, Any]:
    began = stamp()
    items, gaps = {}, {}
    for name, content in side_by_side(_readers(host, hours), 2 * host.timeout + 5).items():
        if reason := failure(content):
            gaps[name] = reason
            continue
        if len(content) > MAX_ITEM_BYTES:
            gaps[name] = f"only its last {MAX_ITEM_BYTES >> 20} MiB were kept"
        kept = content[-MAX_ITEM_BYTES:]
        items[name] = {
            "sha256": hashlib.sha256(kept).hexdigest(),
            "packed": base64.b64encode(zlib.compress(kept)).decode(),
        }
    if not items:
        raise Unreadable(f"nothing could be collected: {next(iter(gaps.values()))}")
    return {"items": items, "gaps": gaps, "host_time": began, "boot": host.boot_id()}
