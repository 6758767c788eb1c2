"""Keeping the collector off the GPUs while their mode or firmware changes. The busy gate does not see it."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from typing import IO

from ..clock import wait_until
from ..host import Host, Unreadable
from ..processes import TELEMETRY_UNIT
from ..state import firmware

TELEMETRY_TIMER = "gpusec-telemetry.timer"
# In memory: the counts start again at boot, as Prometheus expects, and no disk is written to each minute.
OUTPUT = "/run/gpusec-telemetry"
GPU_LOCK = f"{OUTPUT}/gpus.lock"


def _takes(file: IO[bytes]) -> bool:
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


@contextlib.contextmanager
def _lock(host: Host, seconds: float) -> Iterator[bool]:
    """Whether it was had in time. A host with no collector needs none."""
    if not host.exists(OUTPUT):
        yield True
        return
    with open(os.open(host.path(GPU_LOCK), os.O_RDONLY | os.O_CREAT, 0o600), "rb") as file:
        yield wait_until(lambda: _takes(file), seconds, 0.1)


@contextlib.contextmanager
def collector_paused(host: Host) -> Iterator[None]:
    with _lock(host, host.timeout) as is_held:
        if not is_held:
            raise Unreadable(f"the GPUs are still in use by {TELEMETRY_UNIT}, or whatever holds {GPU_LOCK}")
        yield


def _is_flashing(host: Host) -> bool:
    """By the record, since a BMC's flash has no process on the host and can outlast its run."""
    info = host.stat(firmware.PATH)
    entries = firmware.read(host).values() if info and info.st_mtime > host.boot_time() else ()
    return any(entry.get("state") == "flashing" for entry in entries)


@contextlib.contextmanager
def collectors_turn(host: Host) -> Iterator[bool]:
    """Whether the collector may use the GPUs."""
    with _lock(host, 0) as is_held:  # pylint: disable=contextmanager-generator-missing-cleanup
        yield is_held and not _is_flashing(host)
