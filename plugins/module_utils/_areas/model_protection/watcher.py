"""The program gpusec-model-watch. It reads auditd's log after the fact, so no job ever waits for it."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import sys
import threading
import time
from typing import Any

from ..._core import records
from ..._core.host import Host, Unreadable
from ..._core.state import models
from . import rules, trial
from .alerts import Alerts
from .opens import RULES_CHANGED, Events, Log
from .reports import complain

PROGRAM, UNIT = "/usr/local/sbin/gpusec-model-watch", "gpusec-model-watch.service"
PLACE = f"{models.STATE}/watch-place.json"
GLANCE_SECONDS, LOOK_SECONDS, SAVE_SECONDS, COVER_SECONDS = 0.5, 5, 10, 300
# An auditctl that hangs holds logins up until it is ended.
RETRY_SECONDS = 60


def read_place(host: Host) -> dict[str, Any] | None:
    return records.read(host, PLACE, ("inode", "offset", "caught_up_at"), "Delete it")


def _save_place(host: Host, log: Log, caught_up_at: float) -> None:
    """With no sync: after a power cut some events come twice, or the place is lost."""
    with contextlib.suppress(OSError):
        with open(host.path(f"{PLACE}.new"), "w", encoding="utf-8") as file:
            file.write(models.render({"inode": log.inode, "offset": log.offset, "caught_up_at": caught_up_at}))
        os.replace(host.path(f"{PLACE}.new"), host.path(PLACE))


def _keep_covered(host: Host, folder: str, decoy: str, reloaded: threading.Event) -> None:
    """The kernel forgets a folder when the rules are loaded again, and knows nothing of a later mount."""
    covered, covered_at, last_error = None, 0.0, ""
    while True:
        try:
            present = rules.identity(host, folder, decoy)
            if present != covered or time.monotonic() > covered_at + COVER_SECONDS:
                rules.cover(host, folder, decoy)
                covered, covered_at, last_error = present, time.monotonic(), ""
        except (Unreadable, OSError) as error:
            covered = None
            if str(error) != last_error:
                complain(last_error := str(error))
        if reloaded.wait(RETRY_SECONDS if "auditctl did not answer" in last_error else LOOK_SECONDS):
            reloaded.clear()
            covered = None


def _keep(host: Host, plan: dict[str, Any]) -> None:
    place = None
    with contextlib.suppress(Unreadable):
        place = read_place(host)
    log = Log(host, (place["inode"], place["offset"]) if place else None)
    events, alerts, stopping = Events(), Alerts(host, plan), threading.Event()
    signal.signal(signal.SIGTERM, lambda *_args: stopping.set())
    reloads = {folder: threading.Event() for folder in plan["folders"]}
    for folder, reloaded in reloads.items():
        threading.Thread(target=_keep_covered, args=(host, folder, plan["decoy"], reloaded), daemon=True).start()
    caught_up_at = saved_at = 0.0
    while not stopping.is_set():
        for line in log.lines():
            try:
                if seen := events.read(line):
                    alerts.take(seen)
            except (KeyError, ValueError, TypeError, Unreadable) as error:
                complain(f"a record was not understood ({error!r}): {line[:200]!r}")
            if RULES_CHANGED.match(line):
                for reloaded in reloads.values():
                    reloaded.set()
            if stopping.is_set():
                break
        else:
            caught_up_at = time.time()
        if abs(caught_up_at - saved_at) > SAVE_SECONDS:
            _save_place(host, log, saved_at := caught_up_at)
        time.sleep(GLANCE_SECONDS)
    _save_place(host, log, caught_up_at)


def main() -> str | None:
    if not (asked := re.fullmatch("keep|try ([0-9]+)", " ".join(sys.argv[1:]))):
        return "Usage: gpusec-model-watch keep | try SECONDS"
    host = Host(timeout=int(asked[1] or 60))
    try:
        if not (plan := models.watch_plan(host)):
            raise Unreadable(f"{models.WATCH_PLAN} is missing. Run harden")
        if sys.argv[1] == "keep":
            _keep(host, plan)
        else:
            sys.stdout.write(json.dumps(trial.try_all(host, plan)) + "\n")
    except (Unreadable, OSError) as error:
        return f"gpusec-model-watch: {error}"
    return None
