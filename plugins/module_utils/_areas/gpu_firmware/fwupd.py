"""Updating devices from a cabinet, through fwupd. Its own signature check stays on."""

from __future__ import annotations

import json
import time
from collections.abc import Collection, Mapping
from typing import Any

from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Unreadable
from ..._core.state import firmware
from ..._core.text import some
from . import recording
from .update import EndNotSeen, Part, StillRunning, Update
from .versions import is_same

UNATTENDED = ("--assume-yes", "--no-reboot-check", "--no-unreported-check", "--no-metadata-check", "--no-device-prompt")
AWAITED = {"needs-activation": "`fwupdmgr activate`", "needs-shutdown": "a power cycle", "needs-reboot": "a reboot"}
# Of FwupdUpdateState.
PENDING, FAILED, NEEDS_REBOOT, FAILED_TRANSIENT = 1, 3, 4, 5
# The daemon starts on demand, and first looks at every device.
QUERY_SECONDS = 200
# Less than D-Bus waits for an answer. A failure that comes sooner is not for want of one.
SHORTEST_QUERY_SECONDS = 10


class FwupdUpdate(Update):
    def __init__(self, run: Enforcement, settings: Mapping[str, Any], cabinet: str) -> None:
        super().__init__(run, settings, firmware.read(run.host).get(settings["name"], {}), run.host.boot_id())
        self.cabinet = cabinet
        if not run.host.which("fwupdmgr"):
            raise Refused(f"{settings['name']} needs fwupd on the host. Install the package fwupd.")

    def store(self, entry: firmware.Entry) -> None:
        recording.store(self.run, self.settings["name"], entry, self.stored)

    def store_if_idle(self, entry: firmware.Entry) -> bool:
        return recording.store_if_idle(self.run, self.settings["name"], entry, self.stored)

    def _ask(self, *arguments: str, seconds: float = QUERY_SECONDS) -> dict[str, Any]:
        done = self.run.host.run(["fwupdmgr", *arguments, "--json"], seconds)
        try:
            answer = dict(json.loads(done.stdout[done.stdout.index("{") :]))
        except ValueError:
            answer = {}
        if done.status:
            cause = answer.get("Error", {}).get("Message") or done.complaint
            raise Refused(f"fwupd refused {arguments[0]} for {self.settings['name']}: {cause}")
        return answer

    def _devices(self) -> list[tuple[dict[str, Any], str]]:
        """Each device, with the version that the cabinet has for it. get-details shows only the first of several alike."""
        offers = [
            (set(offer.get("Guid", ())), release["Version"])
            for offer in self._ask("get-details", self.cabinet).get("Devices", ())
            for release in offer.get("Releases", ())[:1]
            if "Version" in release
        ]
        devices = []
        for device in self._ask("get-devices").get("Devices", ()):
            versions = [version for guids, version in offers if guids & set(device.get("Guid", ()))]
            if versions:
                devices.append((device, versions[0]))
        if not devices:
            raise Refused(
                f"fwupd finds no device that {self.settings['name']} is for. Compare `fwupdmgr get-devices` with "
                "`fwupdmgr get-details CABINET`, and set the update only for hosts that have the device."
            )
        return devices

    def parts(self) -> list[Part]:
        return [
            Part(
                device["DeviceId"],
                device.get("Version", ""),
                wanted,
                device.get("UpdateError", "it failed")
                if device.get("UpdateState") in (FAILED, FAILED_TRANSIENT)
                else "",
            )
            for device, wanted in self._devices()
        ]

    def running(self) -> list[str]:
        """The daemon installs in its one loop, and meanwhile answers nobody, or marks the device."""
        started = time.monotonic()
        seconds = min(QUERY_SECONDS, max(self.settings["timeout"], SHORTEST_QUERY_SECONDS))
        try:
            devices = self._ask("get-devices", seconds=seconds).get("Devices", ())
        except (Refused, Unreadable):
            if time.monotonic() - started < SHORTEST_QUERY_SECONDS:
                raise
            return ["the work that keeps fwupd from answering"]
        return [
            f"fwupd's update of {each['DeviceId']}"
            for each in devices
            if "update-in-progress" in each.get("Problems", ())
        ]

    def _awaited(self, flashed: Collection[str]) -> str:
        flags = {
            flag for each, _wanted in self._devices() if each["DeviceId"] in flashed for flag in each.get("Flags", ())
        }
        return next((awaited for flag, awaited in AWAITED.items() if flag in flags), "")

    def flash(self, due: list[Part]) -> str:
        options = [*UNATTENDED, *["--allow-older"] * self.settings["allow_downgrade"]]
        self.begin({})
        for part in due:
            try:
                # `install` takes a file in every release; `local-install` came later.
                self._ask("install", self.cabinet, part.id, *options, seconds=self.settings["timeout"])
            except Unreadable as error:
                raise StillRunning(str(error)) from error
        return self._awaited({part.id for part in due})

    def follow(self) -> str:
        try:
            self.await_quiet()
            devices = self._devices()
        except StillRunning:
            raise
        except (Refused, Unreadable) as error:
            raise EndNotSeen(str(error)) from None
        unwritten = [
            each["DeviceId"]
            for each, wanted in devices
            if not is_same(each.get("Version", ""), wanted) and each.get("UpdateState") not in (PENDING, NEEDS_REBOOT)
        ]
        if unwritten:
            raise Refused(f"fwupd has stopped, and {some(unwritten)} did not get {self.settings['name']}")
        return self._awaited({each["DeviceId"] for each, _wanted in devices})
