"""A BMC's tasks: which may be writing firmware, and how one ended."""

from __future__ import annotations

import http.client
import time
from collections.abc import Mapping
from typing import Any

from ....module_utils._areas.gpu_firmware.update import StillRunning
from ....module_utils._core.enforcement import Refused
from ..._core.redfish import Bmc, message_name, messages, objects

LIST = "/redfish/v1/TaskService/Tasks"
# An interrupted or suspended task is expected to go on, and one that is being cancelled may still be writing.
ENDED = ("Completed", "Exception", "Killed", "Cancelled")
# iDRAC shows a job as scheduled for a moment even if it then runs at once.
SCHEDULED_SECONDS = 30

Task = dict[str, Any]


def reference(link: object, task: Mapping[str, Any]) -> dict[str, str]:
    """A BMC that restarts forgets its tasks, and uses their numbers again."""
    return {"link": str(link), "started": str(task.get("StartTime") or "")}


def _inner(resource: Mapping[str, Any], *keys: str) -> Any:
    found: Any = resource
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _waits_for(task: Task) -> str:
    """iDRAC's tasks do not end while they wait for the host's restart."""
    if task.get("TaskState") == "UserIntervention" and task.get("PercentComplete") == 100:
        return "".join(messages(task.get("Messages"))[:1]).rstrip(".") or "a power cycle"
    is_scheduled = task.get("TaskState") not in ENDED and _inner(task, "Oem", "Dell", "JobState") == "Scheduled"
    return "a reboot" * is_scheduled


def is_running(task: Task) -> bool:
    return task.get("TaskState") not in ENDED and not _waits_for(task)


def updates(bmc: Bmc) -> dict[str, Task] | None:
    """By link, each task that does not say that it is for something else. None if the BMC has no list."""
    if not bmc.get(LIST, may_be_absent=True):
        return None
    tasks = {link: bmc.get(link, may_be_absent=True) for link in bmc.members(LIST)}
    return {
        link: task
        for link, task in tasks.items()
        if task and "update" in str(_inner(task, "Payload", "TargetUri") or "update").lower()
    }


def await_end(bmc: Bmc, task: Mapping[str, str], seconds: float) -> Task | None:
    """None if the BMC no longer has it."""
    deadline, last_at_work = time.monotonic() + seconds, time.monotonic()
    while True:
        answer = bmc.patiently(task["link"], deadline)
        state, started = answer.body.get("TaskState"), answer.body.get("StartTime")
        if answer.status == http.client.NOT_FOUND or (task["started"] and started and started != task["started"]):
            return None
        if not _waits_for(answer.body):
            last_at_work = time.monotonic()
        elif time.monotonic() - last_at_work >= min(SCHEDULED_SECONDS, seconds / 2):
            return answer.body
        if state in ENDED:
            return answer.body
        # A monitor ends with the answer that the upload itself would have got.
        if not state and answer.status != http.client.ACCEPTED:
            return {"TaskState": "Completed" if answer.status < http.client.MULTIPLE_CHOICES else answer.complaint}
        if not bmc.pause(answer, deadline):
            progress = f"{str(state or 'running')[:40]}, at {str(answer.body.get('PercentComplete', '?'))[:4]}%"
            raise StillRunning(f"the task {task['link']} of {bmc.name} is {progress}")


def awaited_by(ended: Task, name: str) -> str:
    """What the firmware needs in order to start, or "". Refuses a task that failed."""
    said = objects(ended.get("Messages"))
    troubles = [each for each in said if each.get("MessageSeverity", each.get("Severity")) in ("Warning", "Critical")]
    is_critical = any("Critical" in (each.get("MessageSeverity"), each.get("Severity")) for each in troubles)
    if _waits_for(ended) and not is_critical:
        return _waits_for(ended)
    if ended["TaskState"] != "Completed" or ended.get("TaskStatus", "OK") != "OK" or is_critical:
        outcome = f"{ended['TaskState']}, {str(ended.get('TaskStatus', 'no status'))[:40]}"
        raise Refused(f"{name} failed ({outcome}). {' '.join(messages(troubles or said[-2:])[:5])}".strip())
    awaited = [each for each in said if message_name(each) == "AwaitToActivate"]
    resolutions = {" ".join(str(each.get("Resolution") or "").split())[:200].rstrip(".") for each in awaited}
    return "; ".join(sorted(resolutions - {"", "None"})) or "a power cycle" * bool(awaited)
