"""The day's sum for each user. The kernel's counters start again at each reload, so only their growth is taken."""

from __future__ import annotations

import contextlib
import copy
import fnmatch
import hashlib
import time
from typing import Any

from ..._core import records
from ..._core.files import make_folder, replace_file
from ..._core.host import Host, Unreadable
from ..._core.processes import FIRST_USER_ID
from ..._core.state import models
from . import sessions, table, users
from .reports import complain, report

USAGE = f"{models.STATE}/budget-usage.json"
DAY = 86400
# In place of a uid. These raise alerts, and cannot be blocked.
SHARED = {table.FORWARDED: "(containers)", "ended": "(short SSH sessions)"}
BLANK: dict[str, Any] = {"day": 0, "used": {}, "alerted": [], "spared": [], "counters": {}, "table": "", "rules": ""}


def read_usage(host: Host) -> dict[str, Any] | None:
    return records.read(host, USAGE, BLANK, "Delete it")


def digest(rules: list[str]) -> str:
    return hashlib.sha256(repr(rules).encode()).hexdigest()


class Meter:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.usage = copy.deepcopy(BLANK)
        try:
            self.usage = read_usage(host) or self.usage
        except Unreadable as error:
            complain(f"the day's sums start again: {error}")
        self._saved = ""
        self._judged: set[str] = set()
        self._filled: list[str] = []
        self._sessions: dict[str, int] = {}
        self._owners: dict[int, int] = {}

    def _owner(self, uid: int) -> int:
        if uid not in self._owners:
            self._owners[uid] = users.owner_of(self.host, uid)
        return self._owners[uid]

    def _payer(self, counter: str) -> str:
        kind, _space, uid = counter.partition(" ")
        if kind == "session":
            return str(self._sessions.get(counter, "ended"))
        return str(self._owner(int(uid))) if uid else kind

    def _take_growth(self) -> None:
        before, now = self.usage["counters"], table.counters(self.host)
        grown = {
            name: count - (before.get(name, 0) if count >= before.get(name, 0) else 0) for name, count in now.items()
        }
        self._sessions = {name: uid for name, uid in self._sessions.items() if name in now}
        if any(name.startswith("session") and count for name, count in grown.items()):
            # As with too many sockets to list. Their bytes then go to the shared sum.
            with contextlib.suppress(Unreadable):
                self._sessions.update(sessions.owners(self.host))
        for name, count in grown.items():
            if count:
                payer = self._payer(name)
                self.usage["used"][payer] = self.usage["used"].get(payer, 0) + count
        self.usage["counters"] = now

    def _is_spared(self, uid: int, plan: dict[str, Any]) -> bool:
        """Once spared, for the day: the directory may be down when it matters."""
        if uid not in self.usage["spared"] and (uid < FIRST_USER_ID or users.is_among(uid, plan["spared"])):
            self.usage["spared"].append(uid)
        return uid in (*self.usage["spared"], *plan["spared_uids"].values())

    def _drill(self, plan: dict[str, Any]) -> None:
        name, count = f"used {models.DRILL_UID}", self.usage["used"].pop(str(models.DRILL_UID), 0)
        if count >= plan["bytes"]:
            marks = fnmatch.filter(self.host.names("/run") or (), models.DRILL_NOTE)
            mark = " ".join(map(models.alert_mark, marks))
            report("over_budget", {"user": "(drill)", "bytes": count, "budget": plan["bytes"], "drill": mark})
        if self.usage["counters"].pop(name, None):
            table.feed(self.host, [f"delete element {models.TABLE} used {{ {models.DRILL_UID} }}"])

    def _judge(self, plan: dict[str, Any]) -> set[int]:
        """Raise the alerts that are due, and say who is blocked."""
        blocked = set()
        for payer, count in self.usage["used"].items():
            is_over = count >= plan["bytes"]
            is_new = payer not in self._judged
            can_block = plan["blocks"] and payer not in SHARED and (is_over or is_new)
            is_blocked = bool(can_block and not self._is_spared(int(payer), plan) and is_over)
            if is_blocked:
                blocked.add(int(payer))
            if is_over and [payer, is_blocked] not in self.usage["alerted"]:
                self.usage["alerted"].append([payer, is_blocked])
                user = SHARED.get(payer) or users.name(int(payer))
                report("over_budget", {"user": user, "bytes": count, "budget": plan["bytes"], "blocked": is_blocked})
        self._judged = set(self.usage["used"])
        return blocked

    def _sets(self, blocked: set[int], plan: dict[str, Any]) -> dict[str, list[str]]:
        until_midnight = f"timeout {DAY - int(time.time()) % DAY}s"
        own = self._owners.items()
        slowed = [name.split()[1:] for name, uid in self._sessions.items() if uid in blocked]
        spared = {*self.usage["spared"], *plan["spared_uids"].values()}
        seen = {*self._owners, *map(int, self.usage["used"].keys() - SHARED.keys())}
        return {
            "over": [f"{uid} {until_midnight}" for uid in blocked | {uid for uid, owner in own if owner in blocked}],
            "spared": sorted(map(str, spared | {uid for uid, owner in own if owner in spared})),
            "marks": [f"{uid} : {uid}" for uid in sorted(seen)],
            "bridges": table.docker_bridges(self.host),
            **{
                name: [f"{address} . {port} {until_midnight}" for address, port in slowed if (":" in address) == is_v6]
                for name, is_v6 in (("slowed4", False), ("slowed6", True))
            },
        }

    def _save(self) -> None:
        """A full disk must not stop the metering."""
        with contextlib.suppress(OSError):
            if (text := models.render(self.usage)) != self._saved:
                make_folder(self.host.path(models.STATE), 0o700)
                replace_file(self.host.path(USAGE), text.encode(), 0o600)
                self._saved = text

    def turn(self) -> None:
        host, plan = self.host, models.budget_plan(self.host)
        if not plan:
            if table.fingerprint(host):
                table.delete(host)
            return
        rules, present, today = table.wanted(host, plan), table.fingerprint(host), int(time.time()) // DAY
        is_ours = bool(present) and present == self.usage["table"]
        if is_ours:
            self._take_growth()
        is_stale = not is_ours or digest(rules) != self.usage["rules"]
        if today != self.usage["day"]:
            self.usage.update(day=today, used={}, alerted=[], spared=[])
            self._owners, self._judged, is_stale = {}, set(), True
        if digest(rules) != self.usage["rules"]:
            self.usage["spared"], self._judged = [], set()
        self._drill(plan)
        filled = table.refilling(self._sets(self._judge(plan), plan))
        if is_stale:
            table.feed(host, [*rules, *filled])
            self.usage.update(counters={}, table=table.fingerprint(host), rules=digest(rules))
        elif filled != self._filled:
            table.feed(host, filled)
        self._filled = filled
        self._save()
