"""The forwarder as it is now: its process, what it was set up with, and its queues."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Mapping
from typing import Any

from ..._core import records
from ..._core.deferred import STATE_FOLDER
from ..._core.host import Host, Unreadable
from ..._core.processes import Process, list_processes
from ..._core.tls import paths as tls
from .evidence import Queue

UNIT = "gpusec-logs.service"
FOLDER = "/etc/gpusec/logs"
CONFIG = f"{FOLDER}/rsyslog.conf"
RECORD = f"{STATE_FOLDER}/log-shipping.json"
# Under rsyslog's own folder, whose SELinux label it then has.
SPOOL = "/var/lib/rsyslog/gpusec"
# Two queues, so that a talkative job cannot hold back the record of a login.
LANES = ("system", "workload")
SETTINGS = ("host", "port", "protocol", "server_name", "queue_mb", "heartbeat_seconds", "containers", "api_logs")


def settings(policy: Mapping[str, Any]) -> dict[str, Any]:
    return {name: policy[f"log_shipping_{name}"] for name in SETTINGS}


def digest(config: str) -> str:
    return hashlib.sha256(config.encode(errors="surrogateescape")).hexdigest()


def lane_bytes(queue_mb: int) -> int:
    return (queue_mb << 20) // len(LANES)


def record(host: Host) -> dict[str, Any] | None:
    return records.read(host, RECORD, ("settings", "places", "sha256"), "Run harden to write it again")


def daemon(host: Host) -> Process | None:
    named = (each for each in list_processes(host) if each.name == "rsyslogd" and each.uid() == 0)
    return next((each for each in named if CONFIG in each.arguments() and not each.container()), None)


def newer_files(host: Host, process: Process) -> list[str]:
    """What has changed since the forwarder read it."""
    infos = {path: host.stat(path) for path in (CONFIG, tls.CA, tls.CERTIFICATE)}
    return [path for path, info in infos.items() if info and info.st_ctime >= process.started()]


def _numbers(text: str, name: str) -> list[int]:
    """A property's values in rsyslog's queue files, whose lines read +NAME:TYPE:LENGTH:VALUE:."""
    return [int(value) for value in re.findall(rf"(?m)^\+{re.escape(name)}:2:\d+:(\d{{1,18}}):$", text)]


def _oldest(host: Host, lane: str, number: int, offset: int) -> int | None:
    for file, start in ((number, offset), (number + 1, 0)):
        content = host.read_bytes(f"{SPOOL}/{lane}.{file:08d}") or b""
        for made in _numbers(content[start : start + 1024].decode(errors="replace"), "ttGenTime"):
            return made
    return None


def queue(host: Host, lane: str) -> Queue:
    """How many events wait, in how many bytes, and the age of the oldest in seconds."""
    # A queue that is moving can change between two reads.
    for _attempt in range(3):
        index = host.read(f"{SPOOL}/{lane}.qi")
        if index is None:
            if any(name.startswith(f"{lane}.0") for name in host.names(SPOOL) or ()):
                continue
            return {"waiting": 0, "bytes": 0, "oldest_seconds": 0}
        waiting, size, files, offsets = (
            _numbers(index, name) for name in ("iQueueSize", "tVars.disk.sizeOnDisk", "iCurrFNum", "iCurrOffs")
        )
        # The writer's place comes first, and then the reader's.
        if waiting and size and len(files) == len(offsets) == 2:
            now = int(time.time())
            made = _oldest(host, lane, files[1], offsets[1]) if waiting[0] else now
            if made is not None:
                return {"waiting": waiting[0], "bytes": size[0], "oldest_seconds": max(0, now - made)}
    raise Unreadable(f"the queue {SPOOL}/{lane}.qi is not of the form that rsyslog writes")
