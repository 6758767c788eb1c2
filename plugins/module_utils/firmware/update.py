"""One firmware update, by whichever route: whether it is due, and what is recorded at each step."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..enforcement import Enforcement, Refused
from ..host import Unreadable
from ..telemetry.pause import collector_paused
from ..text import some
from .journal import PATH, Entry, needs_proof_of_power_cycle, with_entry
from .versions import is_older, is_same

FORGET = f"If you know that it has ended, delete {PATH} on the host instead."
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


class StillRunning(Refused):
    """The flash has not ended, or its end was not seen."""


def store_on_host(run: Enforcement, name: str, entry: Entry) -> None:
    # The collector stays off the GPUs once it can read this. A look that it has begun must end first.
    is_beginning = entry.get("state") == "flashing" and not entry.get("task")
    with collector_paused(run.host) if is_beginning else contextlib.nullcontext():
        run.write(PATH, with_entry(run.host, name, entry), 0o644, show=False)


def summary(parts: list[Part]) -> str:
    return some([f"{part.id} {part.version}" + f" (to be {part.wanted})" * part.is_behind for part in parts], 3)


class Update(abc.ABC):
    def __init__(self, run: Enforcement, settings: Mapping[str, Any], entry: Entry, boot: str | None) -> None:
        self.run, self.settings, self.boot = run, settings, boot
        self.step = f"flash the firmware {settings['name']}"
        # A flash that may still be running counts whichever bundle it was of.
        self.entry = entry if entry.get("sha256") == settings["sha256"] or entry.get("task") else {}

    @abc.abstractmethod
    def parts(self) -> list[Part]:
        """As they are now. Never empty."""

    @abc.abstractmethod
    def flash(self, due: list[Part]) -> str:
        """Write the firmware, calling `begin` just before. Returns what the device says that it awaits, or ""."""

    def follow(self, task: Mapping[str, str]) -> str:
        """See an earlier run's flash to its end."""
        return ""

    def reset_cause(self) -> str:
        """Why the host last started, or "" if that is not told."""
        return ""

    @abc.abstractmethod
    def may_disrupt(self) -> bool: ...

    @abc.abstractmethod
    def store(self, entry: Entry) -> None: ...

    def record(self, state: str, detail: str, **more: Any) -> None:
        entry = {"sha256": self.settings["sha256"], "state": state, "detail": detail, **more}
        if entry != self.entry:
            self.store(entry)
            self.entry = entry

    def _may_flash(self) -> bool:
        if self.settings["after"]:
            self.run.note("deferred", self.step, f"{self.settings['after']} comes first")
        return not self.settings["after"] and self.may_disrupt()

    def begin(self) -> None:
        if not self._may_flash():
            raise HostIsBusy
        self.record("flashing", "a run began it, and did not see it end")

    def _is_staged(self, behind: list[Part]) -> bool:
        if self.entry.get("state") != "staged" or (behind and self.settings["reflash"]):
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

    def _stage(self, awaited: str, version_matched: bool) -> None:
        self.record("staged", awaited, boot=self.boot, version_matched=version_matched, reset_cause=self.reset_cause())

    def _refuse_a_downgrade(self, due: list[Part]) -> None:
        newer = [part for part in due if is_older(part.wanted, part.version)]
        if newer and not self.settings["allow_downgrade"]:
            raise Refused(
                f"{self.settings['name']} would downgrade {summary(newer)}. If that is meant, set its allow_downgrade."
            )

    def _awaiting(self, is_behind: bool = False) -> Outcome:
        reason = f"it is staged, and awaits {self.entry['detail']}. Run the role again after that"
        if self.entry.get("boot") != self.boot and is_behind:
            reason += ". A reboot has not been enough; if the power was cycled too, set gpu_firmware_reflash"
        elif self.entry.get("boot") != self.boot:
            reason += (
                ". The host has restarted, but the new version may have shown before that, and nothing shows a power "
                f"cycle. If there has been one since the flash, add {self.boot} to the update's power_cycled_boots"
            )
        self.run.note("deferred", f"activate the firmware {self.settings['name']}", reason)
        return Outcome(awaits_power_cycle=True)

    def _write(self, due: list[Part]) -> Outcome:
        # After an earlier attempt, a part that is not due may be showing its new version early.
        is_first_attempt = self.entry.get("state") in (None, "active", "deferred")
        try:
            task = self.entry.get("task")
            awaited = self.follow(task) if task else self.flash(due)
        except HostIsBusy:
            if self.entry.get("state") in (None, "active"):
                self.record("deferred", "it waits for the host to be idle")
            return Outcome(change_due=True)
        except StillRunning:
            raise
        except (Refused, Unreadable) as error:
            # A refusal before `begin` has touched nothing.
            if self.entry.get("state") == "flashing":
                self.record("failed", str(error))
            raise
        self.run.change(self.step)
        # First, since a BMC that has just been updated may not answer.
        self._stage(awaited or "a reboot or a power cycle", version_matched=True)
        parts = []
        with contextlib.suppress(Refused, Unreadable) if awaited else contextlib.nullcontext():
            parts = self.parts()
        written = [part for part in parts if not is_first_attempt or part.id in {each.id for each in due}]
        if written and all(part.is_behind for part in written):
            self._stage(self.entry["detail"], version_matched=False)
        if awaited or any(part.is_behind for part in parts):
            return self._awaiting()._replace(flashed=True)
        self.record("active", summary(parts))
        return Outcome(flashed=True)

    def converge(self, only_vet: bool = False) -> Outcome:
        if self.entry.get("task"):
            if self.entry["sha256"] != self.settings["sha256"]:
                raise Refused(
                    f"another bundle named {self.settings['name']} may still be being flashed. "
                    f"Run once more with that one ({self.entry['sha256']}), to see it to its end. {FORGET}"
                )
            return Outcome(change_due=True) if only_vet or self.run.check_mode else self._write([])
        parts = self.parts()
        due = [part for part in parts if part.is_behind]
        if self._is_staged(due):
            faults = "; ".join(f"{part.id}: {part.fault}" for part in due if part.fault)
            if faults and not only_vet:
                self.record("failed", faults)
                raise Refused(
                    f"{self.settings['name']} was staged, but did not take: {faults}. The next run tries again."
                )
            if only_vet:
                return Outcome(change_due=bool(faults) or self.entry.get("boot") == self.boot, awaits_power_cycle=True)
            if not due and self.entry.get("boot") == self.boot:
                self._stage(self.entry["detail"], version_matched=True)
            return self._awaiting(bool(due))
        self._refuse_a_downgrade(due)
        if only_vet:
            return Outcome(change_due=bool(due))
        if not due and self.entry.get("state") in ("flashing", "failed"):
            # What that flash awaited was never told, so the new version may be only a promise.
            self._stage("a power cycle, after a flash that did not end well", version_matched=True)
            return self._awaiting()
        if not due:
            self.record("active", summary(parts))
            return Outcome()
        if self.run.check_mode:
            if self._may_flash():
                self.run.change(self.step)
            return Outcome(change_due=True)
        return self._write(due)
