"""One firmware update, by whichever route: whether it is due, and what is recorded at each step."""

from __future__ import annotations

import abc
import contextlib
import time
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Unreadable
from ..._core.state.firmware import Entry, declared_over, may_be_staged, needs_proof_of_power_cycle, record_id, way_out
from ..._core.text import some
from .versions import is_older, is_same

# `vet` writes nothing. `settle` sees a flash to its end and keeps the record. `confirm` does so after a reboot, and
# fails if the firmware went back. Only `flash` begins one.
Mode = Literal["vet", "settle", "confirm", "flash"]
POLL_SECONDS = 5
REFLASH = "To flash it again, run upgrade with -e gpu_firmware_reflash=true"
# The one LastResetCause of Redfish that says that the power was off. LastResetTime moves at a warm reboot too.
POWER_RESTORED = "PowerRestorePolicy"


class Part(NamedTuple):
    """A device or a component that the bundle is for."""

    id: str
    version: str
    wanted: str
    # Why the device says that its last update failed.
    fault: str = ""

    @property
    def is_behind(self) -> bool:
        return not is_same(self.version, self.wanted)


class Outcome(NamedTuple):
    change_due: bool = False
    flashed: bool = False
    awaits_power_cycle: bool = False


class HostIsBusy(Exception):
    """The gate closed before anything was written."""


class EndNotSeen(Refused):
    """A flash may be running, so the record stays `flashing`."""


class StillRunning(EndNotSeen):
    """The device says so, and the operator's word cannot overrule it."""


class NotTaken(Refused):
    """The bundle was turned down, and nothing of it was written."""


def summary(parts: list[Part]) -> str:
    return some([f"{part.id} {part.version}" + f" (to be {part.wanted})" * part.is_behind for part in parts], 3)


class Update(abc.ABC):
    def __init__(self, run: Enforcement, settings: Mapping[str, Any], entry: Entry, boot: str | None) -> None:
        self.run, self.settings, self.boot = run, settings, boot
        self.step = f"flash the firmware {settings['name']}"
        # As the host has it. It may be of an earlier bundle with this name.
        self.stored = entry

    @property
    def entry(self) -> Entry:
        return self.stored if self.stored.get("sha256") == self.settings["sha256"] else {}

    @abc.abstractmethod
    def parts(self) -> list[Part]:
        """As they are now. Never empty."""

    @abc.abstractmethod
    def running(self) -> list[str] | None:
        """The flashes that are under way, whoever began them. None if the device keeps no list of them."""

    @abc.abstractmethod
    def flash(self, due: list[Part]) -> str:
        """Write the firmware, calling `begin` just before. Returns what the device says that it awaits, or ""."""

    @abc.abstractmethod
    def follow(self) -> str:
        """See the recorded flash to its end. Returns as `flash` does."""

    def vet(self, due: list[Part]) -> None:
        """Refuse what cannot be flashed."""
        newer = [part for part in due if is_older(part.wanted, part.version)]
        if newer and not self.settings["allow_downgrade"]:
            raise Refused(
                f"{self.settings['name']} would downgrade {summary(newer)}. If that is meant, set its allow_downgrade."
            )

    def reset_cause(self) -> str:
        """Why the host last started, or "" if that is not told."""
        return ""

    @abc.abstractmethod
    def store(self, entry: Entry) -> None: ...

    @abc.abstractmethod
    def store_if_idle(self, entry: Entry) -> bool:
        """As `recording.store_if_idle` does on the host."""

    def keep(self, entry: Entry) -> None:
        if entry != self.stored:
            self.store(entry)
            self.stored = entry

    def record(self, state: str, detail: str, more: Entry | None = None) -> None:
        is_ending = self.stored.get("state") == "flashing"
        sha256 = self.stored["sha256"] if is_ending else self.settings["sha256"]
        self.keep({"sha256": sha256, "state": state, "detail": detail, **(more or {})})

    def _flashing(self, detail: str) -> Entry:
        before = self.stored.get("before", {}) if self.stored.get("state") == "flashing" else self.stored
        entry: Entry = {"sha256": self.settings["sha256"], "state": "flashing", "detail": detail}
        return {**entry, "began": time.time(), "before": before}

    def begin(self, more: Entry) -> None:
        entry: Entry = {**self._flashing("a run began it, and did not see it end"), **more}
        if not self.store_if_idle(entry):
            raise HostIsBusy
        self.stored = entry

    def record_foreign_flash(self) -> None:
        """So that nothing reboots the host meanwhile."""
        if not self.stored.get("is_foreign"):
            self.keep({**self._flashing("another flash was running, and was not seen to end"), "is_foreign": True})

    def await_quiet(self) -> bool:
        """Wait until no flash runs. False if the device cannot tell."""
        deadline = time.monotonic() + self.settings["timeout"]
        while running := self.running():
            if self.stored.get("state") != "flashing":
                self.record_foreign_flash()
            if time.monotonic() >= deadline:
                raise StillRunning(f"{some(running, 3)} had not ended after {self.settings['timeout']} s")
            time.sleep(POLL_SECONDS)
        return running is not None

    def _is_staged(self, behind: list[Part]) -> bool:
        if self.entry.get("state") != "staged":
            return False
        if behind or self.entry.get("boot") == self.boot:
            return True
        return needs_proof_of_power_cycle(self.entry) and not self._was_power_cycled()

    def _was_power_cycled(self) -> bool:
        """Asked only in a later boot than the staging. So an id that is left in the inventory confirms no later update."""
        if self.boot in [each.strip().lower() for each in self.settings.get("power_cycled_boots", ())]:
            return True
        # A cause that has not changed may be left over from before the flash.
        return self.entry.get("reset_cause", "") not in ("", POWER_RESTORED) and self.reset_cause() == POWER_RESTORED

    def _stage(self, awaited: str, version_matched: bool, shown: list[str] | None = None) -> None:
        more: Entry = {"version_matched": version_matched, "shown": shown or [], "reset_cause": self.reset_cause()}
        self.record("staged", awaited, {**more, "boot": self.boot})

    def _awaiting(self, is_behind: bool = False) -> Outcome:
        reason = f"it is staged, and awaits {self.entry['detail']}. Run harden after that"
        if self.entry.get("boot") != self.boot and is_behind:
            reason += f". A reboot has not been enough. If the power was cycled too, it did not take. {REFLASH}"
        elif self.entry.get("boot") != self.boot:
            reason += (
                ". The host has restarted, but the new version may have shown before that, and nothing shows a power "
                f"cycle. If there has been one since the flash, add {self.boot} to the update's power_cycled_boots"
            )
        self.run.note("deferred", f"activate the firmware {self.settings['name']}", reason)
        return Outcome(awaits_power_cycle=True)

    def _defer(self, reason: str) -> Outcome:
        # Any other record says something that must not be lost.
        if self.entry.get("state") in (None, "active", "deferred") and not self._holds_earlier_bundle():
            self.record("deferred", reason)
        return Outcome(change_due=True)

    def _holds_earlier_bundle(self) -> bool:
        return not self.entry and (self.stored.get("state") == "flashing" or may_be_staged(self.stored))

    def _fail(self, cause: str, is_written: bool) -> Refused:
        self.record("failed", cause, {"may_be_staged": is_written, "boot": self.boot})
        return Refused(f"{cause.rstrip('.')}. {REFLASH}")

    def _await_the_rest(self) -> None:
        """One task can start others. A BMC that has just been updated may not answer."""
        try:
            self.await_quiet()
        except StillRunning:
            raise
        except (Refused, Unreadable):
            pass

    def _write(self, due: list[Part]) -> Outcome:
        """Flash what is due, or with nothing due follow the recorded flash, and record how it ended."""
        # After an earlier attempt, a part that is not due may be showing its new version early.
        is_first_attempt = self.entry.get("state") in (None, "active", "deferred")
        try:
            awaited = self.flash(due) if due else self.follow()
        except HostIsBusy:
            return self._defer("it waits for the host to be idle")
        except EndNotSeen:
            raise
        except (Refused, Unreadable) as error:
            # A refusal before `begin` has touched nothing.
            if self.stored.get("state") != "flashing":
                raise
            if self.stored.get("is_foreign"):
                raise EndNotSeen(str(error)) from None
            self._await_the_rest()
            raise self._fail(str(error), may_be_staged(self.stored) or not isinstance(error, NotTaken)) from None
        self._await_the_rest()
        self.run.change(self.step)
        # First, since a BMC that has just been updated may not answer.
        self._stage(awaited or "a reboot or a power cycle", version_matched=True)
        if not self.entry:
            return Outcome()
        parts = []
        with contextlib.suppress(Refused, Unreadable) if awaited else contextlib.nullcontext():
            parts = self.parts()
        written = [part for part in parts if not is_first_attempt or part.id in {each.id for each in due}]
        shown = [part.id for part in written if not part.is_behind]
        if written:
            self._stage(self.entry["detail"], bool(shown), shown)
        if awaited or any(part.is_behind for part in parts):
            return self._awaiting()._replace(flashed=True)
        self.record("active", summary(parts))
        return Outcome(flashed=True)

    def _see_foreign_flash_end(self) -> None:
        try:
            is_over = self.await_quiet()
        except StillRunning:
            raise
        except (Refused, Unreadable) as error:
            raise EndNotSeen(str(error)) from None
        if not is_over:
            raise EndNotSeen("another flash was running, and the device keeps no list that would show its end")
        self.keep(self.stored["before"])

    def _settle(self) -> Outcome:
        """Needs no idle host, since it writes no firmware."""
        is_vouched_for = record_id(self.stored) in self.settings["finished"]
        try:
            if not self.stored.get("is_foreign"):
                return self._write([])
            self._see_foreign_flash_end()
        except EndNotSeen as error:
            if isinstance(error, StillRunning) or not is_vouched_for:
                raise
            self.keep(self.stored["before"] if self.stored.get("is_foreign") else declared_over(self.stored))
        return Outcome()

    def _judge_staged(self, parts: list[Part], mode: Mode) -> Outcome:
        is_same_boot = self.entry.get("boot") == self.boot
        behind = [part for part in parts if part.is_behind]
        shown = () if is_same_boot else self.entry.get("shown", ())
        faults = "; ".join(
            f"{part.id}: {part.fault or f'it went back to {part.version}'}"
            for part in behind
            if part.fault or part.id in shown
        )
        if faults:
            cause = f"{self.settings['name']} was staged, but did not take: {faults}"
            raise Refused(f"{cause}. {REFLASH}") if mode == "vet" else self._fail(cause, is_written=True)
        if mode == "vet":
            return Outcome(change_due=is_same_boot, awaits_power_cycle=True)
        if not behind and is_same_boot:
            self._stage(self.entry["detail"], True, [part.id for part in parts])
        return self._awaiting(bool(behind))

    def _judge_current(self, parts: list[Part], mode: Mode) -> Outcome:
        """Every part shows the bundle's version."""
        if self._holds_earlier_bundle():
            return Outcome(awaits_power_cycle=True)
        if self.entry.get("state") == "failed":
            if mode == "vet":
                return Outcome(awaits_power_cycle=True)
            # What that flash awaited was never told, so the new version may be only a promise.
            self._stage("a power cycle, after a flash that did not end well", version_matched=True)
            return self._awaiting()
        if mode != "vet":
            self.record("active", summary(parts))
        return Outcome()

    def _judge_due(self, due: list[Part], mode: Mode) -> Outcome:
        name, state = self.settings["name"], self.entry.get("state")
        if mode == "confirm" and state == "active":
            raise self._fail(f"{name} showed as active, and went back: {summary(due)}", is_written=False)
        if state == "failed" and not (self.settings["reflash"] and mode != "confirm"):
            reason = f"its last flash failed: {self.entry['detail'].rstrip('.')}. {REFLASH}"
            if mode != "settle":
                raise Refused(f"{name} is not flashed, since {reason}")
            self.run.note("left_out", self.step, reason)
            return Outcome(change_due=True)
        self.vet(due)
        if mode == "vet":
            return Outcome(change_due=True)
        first = self.settings["after"] if mode == "flash" else "a drain by the upgrade playbook"
        if first:
            self.run.note("deferred", self.step, f"{first} comes first")
            return self._defer(f"it waits for {first}")
        if self.run.check_mode:
            if self.store_if_idle(self._flashing("")):
                self.run.change(self.step)
            return Outcome(change_due=True)
        return self._write(due)

    def _converge(self, mode: Mode) -> Outcome:
        if self.stored.get("state") == "flashing":
            if mode == "vet" or self.run.check_mode:
                self.run.note("warning", self.step, "a flash may be running. Leave the power on")
                return Outcome(change_due=True)
            outcome = self._settle()
            if outcome.flashed:
                return outcome
        # Also with nothing due, since a reboot follows.
        if mode == "flash" and not self.run.check_mode:
            self.await_quiet()
            if self.stored.get("is_foreign"):
                self.keep(self.stored["before"])
        parts = self.parts()
        due = [part for part in parts if part.is_behind]
        is_repeated = bool(due) and self.settings["reflash"] and mode in ("vet", "flash")
        if not is_repeated and self._is_staged(due):
            return self._judge_staged(parts, mode)
        return self._judge_due(due, mode) if due else self._judge_current(parts, mode)

    def converge(self, mode: Mode) -> Outcome:
        try:
            return self._converge(mode)
        except EndNotSeen as error:
            advice = "Leave the power on, and run harden, which follows it further"
            if not isinstance(error, StillRunning):
                advice += f". {way_out(self.stored)}"
            raise type(error)(f"a flash may be running: {str(error).rstrip('.')}. {advice}") from None
