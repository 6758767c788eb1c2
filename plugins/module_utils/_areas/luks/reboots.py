"""What `upgrade` asks before a flash, and before and after a reboot."""

from __future__ import annotations

import re
import time
from typing import Any

from ..._core import blocks
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host
from ..._core.volumes import content, listed, opening, tables
from ..._core.volumes.tools import try_to
from . import allowance, boot, exposure, planning, root, rotation, startup, vetting
from .header import RECOVERY, UNFINISHED, Header, label_of
from .keyring import is_measured
from .steward import Steward

WOULD_STAY_CLOSED = "A reboot would leave a volume closed."
COULD_STAY_CLOSED = "New firmware could leave a volume closed."


def _prove_key_file(host: Host, volume: dict[str, Any], entry: list[str]) -> None:
    key = host.read_bytes(entry[2]) if entry[2].startswith("/") else None
    device = listed.device_of(host, volume)
    if not key or "noauto" in entry[3].split(",") or not Header(host, device).accepts(key, tables.named_slot(entry)):
        raise Refused(f"its line in {tables.CRYPTTAB} names no key file that opens it at boot. Give it an `unlock`")


def _prove_mount(host: Host, volume: dict[str, Any], spec: dict[str, Any] | None) -> None:
    name, mount = volume["name"], volume["mount"]
    uuid = content.tags(host, opening.mapper_path(name)).get("UUID") if blocks.mapping(host, name) else None
    sources = [f"UUID={uuid or (spec or {}).get('filesystem_uuid')}", opening.mapper_path(name)]
    line = tables.fstab_entry(host, mount, sources)
    if not line or "noauto" in line[3].split(",") or (spec and uuid and line[0] not in sources):
        raise Refused(f"{tables.FSTAB} does not mount it at boot: run harden")


def _prove(host: Host, volume: dict[str, Any]) -> None:
    """With the installed program and what it reads, as the boot will do it."""
    name = volume["name"]
    spec, entry = opening.read_spec(host, name), tables.crypttab_entry(host, name)
    if entry and vetting.is_the_sites(host, volume):
        _prove_key_file(host, volume, entry)
    elif not volume["unlock"]:
        raise Refused("only the recovery key opens it. Give it an `unlock`, and run harden")
    elif not (spec and entry and tables.path_of(entry[1]) == spec["device"] and "noauto" not in entry[3].split(",")):
        raise Refused(f"{tables.CRYPTTAB} does not open it at boot: run harden")
    elif absent := [
        path for path in (startup.override_path(name), startup.PROGRAM, startup.GENERATOR) if not host.exists(path)
    ]:
        raise Refused(f"{absent[0]} is missing: run harden")
    elif (done := try_to(host, [startup.PROGRAM, "test", name], timeout=600)).status:
        raise Refused(done.complaint)
    vetting.refuse_if_boot_needs(host, volume)
    if volume["mount"]:
        _prove_mount(host, volume, spec)


def _managed(host: Host, request: dict[str, Any]) -> list[dict[str, Any]]:
    own = [each for each in request["volumes"] if each["methods"] and not vetting.is_the_sites(host, each)]
    return own + root.volumes(host, request)


def _enrolled_methods(host: Host, volume: dict[str, Any]) -> dict[str, Any]:
    """None of a volume that harden has yet to make or adopt."""
    device = listed.device_of(host, volume)
    label = label_of(device)
    bindings = Header(host, device).bindings if label and label.version == 2 and label.subsystem != UNFINISHED else []
    return {
        each.method: each.settings for each in reversed(bindings) if allowance.kind_of(each) == each.method != RECOVERY
    }


def _prepare_for_firmware(run: Enforcement, request: dict[str, Any], before_flash: bool) -> list[Steward]:
    """Changes nothing. Our own volumes can be given an allowance; any other must not need one."""
    host, stewards = run.host, []
    managed, devices = {each["name"]: each for each in _managed(host, request)}, exposure.devices(host)

    def prepare(named: dict[str, Any]) -> None:
        name = named["name"]
        methods = _enrolled_methods(host, managed[name]) if name in managed else {}
        if any(is_measured(*each) for each in methods.items()):
            steward = rotation.steward_of(run, request, managed[name])
            planning.keep_enrolled_methods(steward, with_their_settings=True)
            planning.prepare(steward, before_flash=before_flash)
            planning.refuse_unless_allowed_for(steward)
            stewards.append(steward)
        elif not methods and name in devices:
            exposure.Device(host, name, devices[name]).refuse_if_exposed()

    listed.for_each([{"name": name} for name in {**devices, **managed}], prepare, COULD_STAY_CLOSED)
    return stewards


def vet_flash(run: Enforcement, request: dict[str, Any]) -> dict[str, Any]:
    _prepare_for_firmware(run, request, before_flash=True)
    return {"is_done": True}


def before_flash(run: Enforcement, request: dict[str, Any]) -> dict[str, Any]:
    return rotation.finish(_prepare_for_firmware(run, request, before_flash=True))


def _vet_reboot(run: Enforcement, request: dict[str, Any]) -> list[Steward]:
    if request["is_first"]:
        listed.for_each(request["volumes"], lambda volume: _prove(run.host, volume), WOULD_STAY_CLOSED)
        root.prove(run.host, request, WOULD_STAY_CLOSED)
    was_flashed = request["measurements_may_change"]
    return _prepare_for_firmware(run, request, was_flashed) if was_flashed or allowance.awaited_since(run.host) else []


def vet(run: Enforcement, request: dict[str, Any]) -> dict[str, Any]:
    _vet_reboot(run, request)
    return {"is_done": True}


def before_reboot(run: Enforcement, request: dict[str, Any]) -> dict[str, Any]:
    return rotation.finish(_vet_reboot(run, request))


def _await_service(host: Host, volume: dict[str, Any], deadline: float) -> None:
    """sshd is up before the volumes are."""
    name, mount = volume["name"], volume["mount"]
    while True:
        jobs = host.output(["systemctl", "list-jobs", "--no-legend", "--full"])
        if blocks.is_in_service(host, name, mount):
            return
        if time.monotonic() > deadline or not re.search(r"systemd-cryptsetup@|\.mount\b|\.swap\b", jobs):
            break
        time.sleep(1)
    if blocks.mapping(host, name):
        raise Refused(f"it is open, but not in use as {mount}")
    raise Refused(f"it is closed ({boot.last_failure(host, name) or 'nothing tried to open it'})")


def after_reboot(run: Enforcement, request: dict[str, Any]) -> dict[str, Any]:
    host = run.host
    deadline = time.monotonic() + request["unlock_timeout"] + startup.OPENING_SECONDS
    listed.for_each(request["volumes"], lambda volume: _await_service(host, volume, deadline))

    def prepare(volume: dict[str, Any]) -> Steward:
        steward = rotation.steward_of(run, request, volume)
        planning.keep_enrolled_methods(steward, with_their_settings=True)
        planning.prepare(steward, rebinds=True)
        return steward

    return rotation.finish(listed.for_each(_managed(host, request), prepare))
