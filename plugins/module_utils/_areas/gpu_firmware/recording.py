"""Writing the host's record of firmware updates."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator, Mapping, Sequence

from ..._core.enforcement import Enforcement, Refused
from ..._core.files import make_folder
from ..._core.gpu import facts
from ..._core.gpu.pause import collector_paused
from ..._core.host import Host
from ..._core.state import firmware

LOCK = "/run/gpusec-firmware.lock"


@contextlib.contextmanager
def only_run(host: Host) -> Iterator[None]:
    """A module outlives its controller, and may still be flashing one device after another."""
    make_folder(os.path.dirname(host.path(LOCK)))
    with open(os.open(host.path(LOCK), os.O_RDONLY | os.O_CREAT, 0o600), "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused(
                "another run is still at this host's firmware. Leave the power on, and run again when it has ended."
            ) from None
        yield


def store(run: Enforcement, name: str, entry: firmware.Entry, expected: firmware.Entry) -> None:
    _refuse_a_race(run, name, expected)
    _write(run, name, entry)


def _write(run: Enforcement, name: str, entry: firmware.Entry) -> None:
    run.write(firmware.PATH, firmware.with_entry(run.host, name, entry), 0o644, show=False)


def _refuse_a_race(run: Enforcement, name: str, expected: firmware.Entry) -> None:
    """Two controllers must not both upload, nor one write over the record of the other's flash."""
    if not run.check_mode and firmware.read(run.host).get(name, {}) != expected:
        raise Refused(f"another run has changed the record of {name}. Leave the power on, and run again after it.")


def store_if_idle(run: Enforcement, name: str, entry: firmware.Entry, expected: firmware.Entry) -> bool:
    """Ask the gate, and record that a flash begins."""
    step = f"flash the firmware {name}"
    _refuse_a_race(run, name, expected)
    if run.check_mode:
        return run.may_disrupt(step)
    # The collector stays off the GPUs once it can read the record. A look that it has begun must end first.
    with collector_paused(run.host):
        is_idle, is_waiting = False, expected.get("state") == "flashing"
        try:
            # This is the record of a wait for a busy BMC, which the gate would take for work.
            if is_waiting:
                _write(run, name, entry["before"])
            is_idle = run.may_disrupt(step)
        finally:
            if is_idle or is_waiting:
                _write(run, name, entry if is_idle else expected)
    return is_idle


def tidy(run: Enforcement, digests: Mapping[str, str], finished: Sequence[str], only_look: bool) -> list[str]:
    """Report what is left of bundles that the policy no longer lists, and forget what the operator vouches for.

    Returns those that may still be being flashed.
    """
    flashing = []
    for name, entry in firmware.left_over(firmware.read(run.host), digests).items():
        state = "flashing" if entry["state"] == "flashing" else "staged"
        # The update of that name has asked its device.
        if state == "flashing" and name in digests:
            continue
        if firmware.record_id(entry) not in finished or only_look:
            flashing += [name] * (state == "flashing")
            reason = (
                f"it is {state}, and gpu_firmware_updates no longer lists it. List it again, and run harden. Or else"
            )
            run.note("warning", f"follow the firmware {name}", f"{reason}: {firmware.way_out(entry)}")
        elif state == "flashing" and not entry.get("is_foreign"):
            _write(run, name, firmware.declared_over(entry))
        else:
            _write(run, name, entry.get("before", {}))
    return flashing


def note_boards(run: Enforcement) -> None:
    """So that the audit can tell a record that no longer speaks for these GPUs."""
    if not firmware.in_state(run.host, "flashing"):
        record = {"schema_version": 1, "boards": firmware.boards(facts.collect(run.host).gpus)}
        run.write(firmware.BOARDS, json.dumps(record, indent=1, sort_keys=True) + "\n", 0o644, show=False)
