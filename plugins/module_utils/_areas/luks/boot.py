"""The program that opens a volume at boot. The role installs it, with the modules that it imports."""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path
from typing import Any

from ..._core import records
from ..._core.files import replace_file
from ..._core.host import Host, Unreadable
from ..._core.volumes import opening
from ..._core.volumes.tools import RUN_FOLDER, Denied, Failed, locked, run_path
from .header import RECOVERY, Header
from .keyring import Keyring, needs_network

USAGE = "usage: gpusec-luks open|test NAME"
PAUSE = 3


def last_failure(host: Host, name: str) -> str | None:
    """Why the volume did not open in this boot."""
    record = records.read(host, f"{RUN_FOLDER}/{name}.failure", ["cause"], "Delete it")
    return str(record["cause"]) if record else None


def _unattended_secret(host: Host, spec: dict[str, Any], seconds: float) -> bytes:
    header, deadline = Header(host, spec["device"]), time.monotonic() + seconds
    keyring = Keyring(header, spec["name"])
    bindings = sorted(
        (each for each in header.bindings if each.method != RECOVERY), key=lambda each: needs_network(each.method)
    )
    while not (secret := keyring.first_of(bindings)):
        cause = keyring.why_closed()
        retried = [each for each in bindings if not isinstance(keyring.failures[each.id], Denied)]
        if not retried or time.monotonic() >= deadline:
            raise Failed(cause)
        _record(host, spec["name"], cause)
        time.sleep(PAUSE)
        for each in retried:
            del keyring.failures[each.id]
    return secret


def _record(host: Host, name: str, cause: str) -> None:
    replace_file(run_path(host, f"{name}.failure"), json.dumps({"schema_version": 1, "cause": cause}).encode(), 0o600)


def _open(host: Host, spec: dict[str, Any]) -> None:
    with locked(host, f"open-{spec['name']}"):
        if spec["is_random"]:
            opening.open_random(host, spec, spec["device"])
        elif not opening.is_open(host, spec["name"], spec["device"]):
            opening.open_lasting(host, spec, spec["device"], _unattended_secret(host, spec, spec["unlock_timeout"]))
    Path(run_path(host, f"{spec['name']}.failure")).unlink(missing_ok=True)


def _test(host: Host, spec: dict[str, Any]) -> None:
    if spec["is_random"]:
        opening.refuse_foreign(host, spec["name"], spec["device"])
    else:
        _unattended_secret(host, spec, 0)


def main() -> None:
    if len(sys.argv) != 3 or sys.argv[1] not in ("open", "test"):
        raise SystemExit(USAGE)
    host, (verb, name) = Host(timeout=120), sys.argv[1:]
    try:
        spec = opening.read_spec(host, name)
        if not spec:
            raise SystemExit(f"no volume is named {name}: see {opening.SPEC_FOLDER}")
        (_open if verb == "open" else _test)(host, spec)
    except (Unreadable, OSError) as error:
        if verb == "open":
            _record(host, name, str(error))
        raise SystemExit(str(error)) from error
