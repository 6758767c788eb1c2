"""Updating firmware through a BMC, with the gate and the record on its host."""

from __future__ import annotations

import functools
import http.client
import time
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from ....module_utils._areas.gpu_firmware.update import EndNotSeen, NotTaken, Part, StillRunning, Update
from ....module_utils._core.enforcement import Enforcement, Refused
from ....module_utils._core.state.firmware import Entry
from ....module_utils._core.text import some
from ..._core.bmc_identity import own_system
from ..._core.redfish import Answer, Bmc, NoAnswer
from . import bmc_tasks

# For how long a task may yet appear: after an upload has ended, and after one has begun, which another run may be at.
QUIET_SECONDS, UPLOAD_SECONDS = 30, 600
APPLY_TIMES = "MultipartHttpPushUri@Redfish.OperationApplyTimeSupport"
HGX_TARGETS = "/redfish/v1/UpdateService/FirmwareInventory/HGX_0 on a DGX H100"
# Runs one step of the module gpu_firmware on the host, and gives its result.
OnHost = Callable[..., dict[str, Any]]


def _link(resource: Mapping[str, Any], name: str) -> Any:
    return resource[name].get("@odata.id") if isinstance(resource.get(name), dict) else None


class BmcUpdate(Update):
    def __init__(self, run: Enforcement, settings: Mapping[str, Any], bundle: str, on_host: OnHost) -> None:
        seen = on_host("look")
        super().__init__(run, settings, seen["entry"], seen["boot"])
        self.bundle, self.on_host, self.identity = bundle, on_host, seen["identity"]
        self.redfish = settings["redfish"]
        self._system: dict[str, Any] = {}
        self.bmc = Bmc(*(self.redfish[key] for key in ("url", "username", "password", "ca_file")))

    def store(self, entry: Entry) -> None:
        self.on_host("record", entry=entry, expected=self.stored)

    def store_if_idle(self, entry: Entry) -> bool:
        return bool(self.on_host("begin", entry=entry, expected=self.stored)["go"])

    def reset_cause(self) -> str:
        """As this run first read it, since a BMC that has just been updated may not answer."""
        return str(self._system.get("LastResetCause") or "")[:40]

    def _identify(self) -> None:
        self._system = self._system or own_system(self.bmc, self.identity, self.redfish["system_serial"])

    @property
    def _is_idrac(self) -> bool:
        return str(self._system.get("Manufacturer")).startswith("Dell")

    @functools.cached_property
    def _service(self) -> dict[str, Any]:
        self._identify()
        service = self.bmc.get("/redfish/v1/UpdateService")
        if service.get("ServiceEnabled") is False:
            raise Refused(f"the update service of {self.bmc.name} is turned off.")
        if not service.get("MultipartHttpPushUri") or not _link(service, "FirmwareInventory"):
            raise Refused(f"{self.bmc.name} has no MultipartHttpPushUri or no FirmwareInventory. Use its maker's tool.")
        return service

    def _inventory(self) -> dict[str, str]:
        links = self.bmc.members(_link(self._service, "FirmwareInventory"))
        return {link.rstrip("/").rpartition("/")[2]: link for link in links}

    def parts(self) -> list[Part]:
        by_id = self._inventory()
        parts = []
        for component in self.redfish["components"]:
            ids = [each for each in by_id if fnmatchcase(each, component["id"])]
            if not ids:
                raise Refused(f"{self.bmc.name} has no component {component['id']}. It has {some(sorted(by_id), 40)}.")
            for each in ids:
                version = self.bmc.get(by_id[each]).get("Version")
                if not isinstance(version, str) or not version.strip():
                    raise Refused(f"{self.bmc.name} gives no version for {each}, so an update could not be confirmed.")
                parts.append(Part(each, version.strip()[:200], component["version"]))
        return parts

    def vet(self, due: list[Part]) -> None:
        super().vet(due)
        # A BMC passes a bundle on to the GPU board only if a target names that. iDRAC goes by its own packages.
        is_for_the_board = all(each["id"].startswith("HGX_") for each in self.redfish["components"])
        needs_target = is_for_the_board and not (self.redfish["targets"] or self._is_idrac)
        if needs_target and not all(each.startswith("HGX_") for each in self._inventory()):
            raise Refused(
                f"{self.settings['name']} is for the HGX board behind {self.bmc.name}, which would keep it for "
                f"itself. Set redfish.targets as the server's maker says, such as {HGX_TARGETS}."
            )

    def _tasks(self) -> dict[str, bmc_tasks.Task] | None:
        self._identify()
        return bmc_tasks.updates(self.bmc)

    def running(self) -> list[str] | None:
        tasks = self._tasks()
        if tasks is None:
            return None
        return [f"the task {link} of {self.bmc.name}" for link, task in tasks.items() if bmc_tasks.is_running(task)]

    def _parameters(self) -> dict[str, Any]:
        parameters: dict[str, Any] = {"Targets": self.redfish["targets"]}
        if self.settings["allow_downgrade"]:
            parameters["ForceUpdate"] = True
        # `Immediate` lets a BMC reset the host. NVIDIA's takes nothing else.
        support = self._service.get(APPLY_TIMES)
        offered = support.get("SupportedValues") if isinstance(support, dict) else None
        if "OnReset" in offered if isinstance(offered, list) else self._is_idrac:
            parameters["@Redfish.OperationApplyTime"] = "OnReset"
        return parameters

    def _push(self) -> Answer:
        parameters, deadline = self._parameters(), time.monotonic() + self.settings["timeout"]
        while True:
            tasks = self._tasks() or {}
            answer = None
            if not any(map(bmc_tasks.is_running, tasks.values())):
                self.begin({"tasks_before": [bmc_tasks.reference(*each) for each in tasks.items()]})
                answer = self.bmc.upload(self._service["MultipartHttpPushUri"], parameters, self.bundle)
                # OpenBMC's own service does not know it, and downgrades without it.
                if "ForceUpdate" in parameters and answer.rejects("ForceUpdate"):
                    del parameters["ForceUpdate"]
                    answer = self.bmc.upload(self._service["MultipartHttpPushUri"], parameters, self.bundle)
                if not answer.is_busy:
                    return answer
            self.record_foreign_flash()
            if not self.bmc.pause(answer, deadline):
                said = answer.complaint if answer else "a task is running"
                raise StillRunning(f"{self.bmc.name} was still busy after {self.settings['timeout']} s ({said})")

    def flash(self, due: list[Part]) -> str:
        try:
            answer = self._push()
        except NoAnswer as error:
            if self.stored.get("state") != "flashing" or self.stored.get("is_foreign"):
                raise
            return self._find_task(str(error))
        # A gateway's error, or the BMC's own, may come after the bundle was passed on.
        if answer.status >= http.client.INTERNAL_SERVER_ERROR:
            return self._find_task(f"{self.bmc.name} answered the upload with {answer.complaint}")
        if not http.client.OK <= answer.status < http.client.MULTIPLE_CHOICES:
            is_too_many = answer.rejects("Targets") and self.redfish["targets"][1:]
            advice = ". It may take one target at most: list an update for each" if is_too_many else ""
            raise NotTaken(f"{self.bmc.name} refused {self.settings['name']} with {answer.complaint}{advice}")
        # The task outlives its monitor, and has the messages.
        link = answer.body.get("@odata.id") or answer.headers.get("location")
        if link:
            self._record_task(bmc_tasks.reference(link, answer.body))
            return self.follow()
        if answer.status == http.client.ACCEPTED:
            return self._find_task(f"{self.bmc.name} took the bundle, but named no task")
        return ""

    def _record_task(self, task: dict[str, str]) -> None:
        self._amend({"task": task, "detail": f"a run began it, and did not see the task {task['link']} end"})

    def _amend(self, fields: Entry) -> None:
        try:
            self.keep({**self.stored, **fields})
        except Refused as error:
            raise EndNotSeen(str(error)) from None

    def _find_task(self, trouble: str) -> str:
        self._amend({"is_sent": True, "detail": f"it may have been taken: {trouble}"})
        return self.follow(is_own_upload=True)

    def _watch_for_task(self, seconds: float) -> bool:
        """Until a task that is new since the upload shows, or none has for that long. False if there is no list."""
        deadline = time.monotonic() + min(seconds, self.settings["timeout"])
        while (tasks := self._tasks()) is not None:
            found = [bmc_tasks.reference(*each) for each in tasks.items()]
            new = [each for each in found if each not in self.stored.get("tasks_before", found)]
            if len(new) == 1 and not self.stored.get("task"):
                self._record_task(new[0])
                return True
            if not self.bmc.pause(None, deadline):
                return self.await_quiet()
        return False

    def _ended_task(self, is_own_upload: bool) -> bmc_tasks.Task | None:
        """None if nothing runs, and no task tells how the flash ended."""
        self._identify()
        if not self.stored.get("task"):
            uploading = 0 if self.stored.get("is_sent") else self.stored.get("began", 0) + UPLOAD_SECONDS - time.time()
            is_listed = self._watch_for_task(max(QUIET_SECONDS, min(uploading, UPLOAD_SECONDS)))
            if not is_listed and (is_own_upload or not self.settings["reflash"]):
                raise EndNotSeen(f"{self.stored['detail']}, and {self.bmc.name} has no list of its tasks")
            if not self.stored.get("task"):
                return None
        ended = bmc_tasks.await_end(self.bmc, self.stored["task"], self.settings["timeout"])
        if ended is None:
            # A BMC that has just restarted may not list the GPU board's tasks yet.
            self._watch_for_task(QUIET_SECONDS)
            if self.bmc.get(self.stored["task"]["link"], may_be_absent=True):
                return bmc_tasks.await_end(self.bmc, self.stored["task"], self.settings["timeout"])
        return ended

    def follow(self, is_own_upload: bool = False) -> str:
        try:
            ended = self._ended_task(is_own_upload)
        except EndNotSeen:
            raise
        except Refused as error:
            raise EndNotSeen(str(error)) from None
        task = self.stored.get("task")
        name = f"the task {task['link']} of {self.bmc.name}" if task else ""
        if ended is not None:
            return bmc_tasks.awaited_by(ended, name)
        if any(part.is_behind for part in self.parts()):
            cause = f"{name} is gone" if task else f"{self.stored['detail']}. No task is running"
            raise Refused(f"{cause}, and the versions are not the new ones.")
        return "a power cycle, if the BMC has not made one"
