"""The steps of an update that happen on the host."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from ..._core import smbios
from ..._core.enforcement import Enforcement
from ..._core.state import firmware
from . import recording
from .bundle import pinned_copy
from .fwupd import FwupdUpdate


def _through_fwupd(run: Enforcement, request: Mapping[str, Any]) -> dict[str, Any]:
    # The controller proved the signature. The digest ties this file to that one.
    with pinned_copy(request["cabinet"], request["settings"]["sha256"]) as cabinet:
        return {"outcome": FwupdUpdate(run, request["settings"], cabinet).converge(request["mode"])._asdict()}


def _take(run: Enforcement, request: Mapping[str, Any]) -> dict[str, Any]:
    step, host = request["step"], run.host
    if step == "tidy":
        return {"flashing": recording.tidy(run, request["digests"], request["finished"], request["mode"] == "vet")}
    if step == "boards":
        recording.note_boards(run)
        return {}
    if step == "fwupd":
        return _through_fwupd(run, request)
    name = request["settings"]["name"]
    if step == "begin":
        return {"go": recording.store_if_idle(run, name, request["entry"], request["expected"])}
    if step == "record":
        recording.store(run, name, request["entry"], request["expected"])
    return {
        "entry": firmware.read(host).get(name, {}),
        "boot": host.boot_id(),
        "identity": smbios.identity(host),
    }


def take(run: Enforcement, request: Mapping[str, Any]) -> dict[str, Any]:
    only_reads = run.check_mode or request["step"] == "look" or request.get("mode") == "vet"
    with contextlib.nullcontext() if only_reads else recording.only_run(run.host):
        result = _take(run, request)
    return {**result, "entries": firmware.read(run.host)}
