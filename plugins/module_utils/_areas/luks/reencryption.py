"""Changing the volume key. cryptsetup keeps the progress in the header."""

from __future__ import annotations

import json
import os
from pathlib import Path

from ..._core import blocks
from ..._core.clock import wait_until
from ..._core.enforcement import Enforcement, Refused
from ..._core.files import replace_file
from ..._core.host import Host
from ..._core.volumes import content, tables
from ..._core.volumes.opening import CIPHER, KEY_BITS
from ..._core.volumes.tools import RUN_FOLDER, call, run_path
from . import startup
from .header import Header, deferral_path
from .keyring import Keyring

# One call of the module waits this long, so that no connection has to last for hours.
WAIT_SECONDS = 120
# Reads and writes in the zone that is being re-encrypted wait for it. cryptsetup's own is up to 1 GiB.
ZONE = "64M"


def _unit(name: str) -> str:
    return f"gpusec-reencrypt-{name}.service"


def is_running(host: Host, name: str) -> bool:
    state = host.output(["systemctl", "show", "--value", "--property=ActiveState", _unit(name)])
    return state.strip() not in ("inactive", "failed")


def record_deferral(run: Enforcement, name: str, header: Header) -> None:
    """It names no check, since the audit would then say that harden takes the step."""
    record = {"schema_version": 1, "checks": {}, "key_id": header.key_id}
    run.write(deferral_path(name), json.dumps(record) + "\n", 0o644, show=False)


def refuse_if_slot_is_named(host: Host, name: str) -> None:
    if (slot := tables.named_slot(tables.crypttab_entry(host, name))) is not None:
        raise Refused(
            f"its line in {tables.CRYPTTAB} names key slot {slot}, and re-encryption gives the slots new numbers, so the"
            " boot would not open it. Remove that option"
        )


def foreign_secrets(keyring: Keyring) -> dict[int, bytes]:
    """cryptsetup destroys each slot whose passphrase it was not given, so all must be at hand."""
    header = keyring.header
    slots = [slot for slot in header.foreign_slots if slot not in header.intended_slots]
    if header.is_rekeying:
        slots = [slot for slot in slots if slot not in header.unbound_slots]
    elif header.unbound_slots:
        raise Refused(f"key slot {header.unbound_slots[0]} is unbound: remove it with `cryptsetup luksKillSlot`")
    # They are fed to it as lines.
    candidates = [each for each in keyring.foreign_secrets() if b"\n" not in each] if slots else []
    found = {slot: next((each for each in candidates if header.accepts(each, slot)), b"") for slot in slots}
    if missing := [str(slot) for slot, secret in found.items() if not secret]:
        raise Refused(
            f"re-encryption would destroy key slot {', '.join(missing)}, whose passphrase is not at hand. Give it as the"
            " volume's `passphrase` or `key_file` (it must be one line), or remove the slot with `cryptsetup luksKillSlot`"
        )
    return found


def _resilience(header: Header) -> list[str]:
    """cryptsetup's checksums tell an old sector from a new one, and take a torn one for new. A journal has the data."""
    sector = max(each.get("sector_size", 512) for each in header.metadata["segments"].values())
    return ["--resilience", "journal" if sector > content.physical_sector(header.device) else "checksum"]


def _new_key(host: Host) -> list[str]:
    """Since cryptsetup 2.8, --key-size is that of the old key."""
    is_named = b"--new-key-size" in call(host, ["cryptsetup", "--help"])
    return ["--cipher", CIPHER, "--new-key-size" if is_named else "--key-size", str(KEY_BITS)]


def begin(keyring: Keyring) -> None:
    """Gives each slot a twin for the new volume key, and moves no data."""
    header, secrets = keyring.header, foreign_secrets(keyring)
    for binding in header.bindings:
        secret = keyring.secret_of(binding)
        if not secret:
            raise Refused(f"re-encryption would destroy the slot of {binding.method}: {keyring.failures[binding.id]}")
        secrets.update(dict.fromkeys(binding.slots, secret))
    lines = b"".join(secrets[slot] + b"\n" for slot in header.slots)
    header.change(["reencrypt", "--init-only", *_new_key(header.host), *_resilience(header)], stdin=lines)


def refuse_if_stranded(host: Host, name: str) -> None:
    """After SIGKILL, cryptsetup's helper devices no longer match the header, and it cannot take them up again."""
    if not is_running(host, name) and blocks.mapping(host, f"{name}-overlay"):
        raise Refused(
            "a cryptsetup that this collection does not run is re-encrypting it, or one was killed outright. If none runs,"
            " reads and writes in one zone may hang: reboot the host, by force if need be, and run rotate_keys again."
            " No data is lost, and the boot repairs the volume"
        )


def resume(header: Header, name: str, secret: bytes) -> None:
    """In a unit of its own, which outlives Ansible, and which a shutdown stops cleanly before it unmounts."""
    host = header.host
    # This does nothing unless the last step was cut short.
    header.change(["repair", "--key-file", secret])
    key, log = run_path(host, f"{name}.resume"), run_path(host, f"{name}.log")
    replace_file(key, secret, 0o600)
    settings = [
        *("Type=exec", f"StandardInput=file:{key}", f"StandardError=truncate:{log}", "SendSIGKILL=no"),
        *("OOMScoreAdjust=-1000", "TimeoutStopSec=infinity"),
    ]
    mode = ["--active-name", name] if blocks.mapping(host, name) else []
    # cryptsetup cannot tell for itself that an image file is not in use.
    mode += ["--force-offline-reencrypt"] * (not mode and os.path.isfile(header.device))
    options = ("--batch-mode", "--resume-only", "--hotzone-size", ZONE, *_resilience(header), "--key-file", "-", *mode)
    command = [str(host.which("cryptsetup")), "reencrypt", *options, header.device]
    try:
        properties = [f"--property={each}" for each in [*settings, f"After={startup.unit_of(name)}"]]
        call(host, ["systemd-run", "--quiet", "--collect", f"--unit={_unit(name)}", *properties, *command])
    finally:
        Path(key).unlink(missing_ok=True)


def wait(host: Host, name: str) -> bool:
    """Whether it has stopped."""
    return wait_until(lambda: not is_running(host, name), WAIT_SECONDS)


def last_words(host: Host, name: str) -> str:
    return " ".join((host.read(f"{RUN_FOLDER}/{name}.log") or "").split())[-400:] or "it was stopped"
