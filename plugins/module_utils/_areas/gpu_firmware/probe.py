"""Evidence on firmware updates, and on the driver's files. The versions themselves come with the GPUs' facts."""

from __future__ import annotations

from typing import Any

from ..._core import records
from ..._core.host import Host, Unreadable
from ..._core.observe import Probes
from ..._core.state import firmware
from . import files
from .evidence import Files, Updates


def firmware_updates(host: Host, _arguments: dict[str, Any]) -> Updates:
    noted = records.read(host, firmware.BOARDS, ["boards"], "Delete it, and run harden")
    return {"updates": firmware.read(host), "boot": host.boot_id(), "boards": noted["boards"] if noted else None}


def firmware_files(host: Host, arguments: dict[str, Any]) -> Files:
    if not arguments["deep"]:
        raise Unreadable("this was not a deep audit: gpu_firmware_deep_audit is off")
    return files.verify(host)


PROBES: Probes = {"firmware_updates": firmware_updates, "firmware_files": firmware_files}
