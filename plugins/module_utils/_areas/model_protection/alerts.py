"""From the opens of model files to reports with a user's name, and to alerts."""

from __future__ import annotations

import collections
import contextlib
import re
from typing import Any

from ..._core.host import Host, Unreadable
from ..._core.processes import Process
from ..._core.state import models
from . import users
from .files import Finder
from .opens import Open
from .reports import report

HOUR, REPEAT_SECONDS = 3600, 60
DRILL = re.compile(r"gpusec-drill-[0-9a-f]{8}-(decoy|bulk)$")
SLURM_JOB = re.compile(r"(?:slurmstepd\.scope|/slurm[\w.-]*/uid_\d+)/job_(\d+)")


class Recent:
    """What has happened within so many seconds."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.times: collections.OrderedDict[Any, float] = collections.OrderedDict()

    def expire(self, now: float) -> list[Any]:
        gone = []
        while self.times and abs(now - next(iter(self.times.values()))) > self.seconds:
            gone.append(self.times.popitem(last=False)[0])
        return gone

    def is_new(self, key: Any, now: float) -> bool:
        self.expire(now)
        if key in self.times:
            return False
        self.times[key] = now
        return True


class Tally:
    """One user's different files of the last hour. Those that have raised an alert do not count towards the next."""

    def __init__(self) -> None:
        self.recent = Recent(HOUR)
        self.sizes: dict[Any, int] = {}
        self.bytes = 0

    def add(self, file: Any, size: int, now: float) -> None:
        for gone in self.recent.expire(now):
            self.bytes -= self.sizes.pop(gone, 0)
        if self.recent.is_new(file, now):
            self.sizes[file] = size
            self.bytes += size

    def settle(self) -> None:
        self.sizes, self.bytes = {}, 0


class Alerts:
    def __init__(self, host: Host, plan: dict[str, Any]) -> None:
        self.host, self.plan = host, plan
        self.finder = Finder(host, plan["folders"])
        self.reported = Recent(REPEAT_SECONDS)
        self.tallies: dict[int, Tally] = collections.defaultdict(Tally)

    def _person(self, seen: Open) -> int:
        """A job has no login uid, or that of whoever last restarted the scheduler. So it counts only behind sudo."""
        return seen.login_uid if not seen.uid and seen.login_uid else users.owner_of(self.host, seen.uid)

    def _setting(self, pid: int) -> dict[str, str]:
        """Known only while the process lives."""
        with contextlib.suppress(Unreadable):
            process = Process(self.host, pid, "", 0, 0)
            job = SLURM_JOB.search("\n".join(process.control_groups()))
            found = {"container": process.container(), "job": job and job[1]}
            return {name: value for name, value in found.items() if value}
        return {}

    def take(self, seen: Open) -> None:
        file = (seen.device, seen.inode)
        if not seen.can_read or not self.reported.is_new(
            (seen.uid, seen.login_uid, file, seen.is_allowed, seen.is_decoy and (seen.pid, seen.name)), seen.time
        ):
            return
        setting, person = self._setting(seen.pid), self._person(seen)
        drill = DRILL.search(seen.name) if not seen.uid else None
        path, size = self.finder.find(seen)
        who = {"user": users.name(person), "as_user": users.name(seen.uid), **setting}
        who.update({"login": users.name(seen.login_uid)} if seen.login_uid is not None else {})
        what = {"file": path, "program": seen.program, "pid": seen.pid, "audit_id": seen.audit_id}
        marked = {"drill": models.alert_mark(drill[0])} if drill else {}
        if seen.is_decoy:
            report("decoy", {**who, **what, "allowed": seen.is_allowed, **marked})
            return
        report("open", {**who, **what, "allowed": seen.is_allowed, "bytes": size}, is_alert=False)
        if seen.is_allowed:
            # A drill leaves the sums of whoever ran it alone.
            tally = Tally() if drill else self.tallies[person]
            tally.add(file, size or 0, seen.time)
            if tally.bytes >= self.plan["bulk_bytes"] or len(tally.sizes) >= self.plan["bulk_files"]:
                report("bulk_read", {**who, **what, "files": len(tally.sizes), "bytes": tally.bytes, **marked})
                tally.settle()
