"""Asking the host's own detectors whether they saw a drill's events."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable
from typing import Any

from ..._core import auditd, systemd
from ..._core.enforcement import Enforcement
from ..._core.host import Host, Unreadable
from ..._core.integrity import ledger, paths
from ..._core.integrity.result import last_result
from ..._core.state import models
from . import model_events
from .events import Drill, NotMade

DETECTED, MISSED, NOT_SET_UP, UNKNOWN = "detected", "missed", "not set up", "unknown"
Sighting = dict[str, Any]


def sighting(detector: str, outcome: str, detail: str = "", seconds: float | None = None) -> Sighting:
    shown = None if seconds is None else round(seconds, 2)
    return {"detector": detector, "outcome": outcome, "seconds": shown, "detail": detail}


def await_sighting(detector: str, has_seen: Callable[[], bool], made: float, seconds: int, pause: float) -> Sighting:
    """`made` is by time.monotonic()."""
    try:
        while not has_seen():
            if time.monotonic() > made + seconds:
                return sighting(detector, MISSED, f"nothing within {seconds} s")
            time.sleep(pause)
    except Unreadable as error:
        return sighting(detector, UNKNOWN, str(error))
    return sighting(detector, DETECTED, seconds=time.monotonic() - made)


class AuditLog:
    """What auditd writes from now on. ausearch would read every log from its start."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.path = auditd.parse_config(host.read(auditd.CONFIG) or "")["log_file"]
        self.start = host.stat(self.path)

    def has(self, text: str) -> bool:
        for path in (self.path, f"{self.path}.1"):
            if info := self.host.stat(path):
                is_first = self.start and self.start.st_ino == info.st_ino
                if is_first or path == self.path:
                    with open(self.host.path(path), "rb") as file:
                        file.seek(self.start.st_size if self.start and is_first else 0)
                        if any(b"type=PATH " in line and text.encode() in line for line in file):
                            return True
        return False


def _why_no_check_comes(host: Host, hours: int) -> str:
    if not systemd.is_active(host, paths.TIMER):
        return f"{paths.TIMER} is not running, so no check would come"
    loaded = host.output(["systemctl", "show", "--property=LoadState", "--value", paths.SERVICE]).strip()
    if loaded != "loaded":
        return f"{paths.SERVICE} is {loaded}, so no check would come"
    last = last_result(host) or {"error": "none has ended"}
    if "error" in last:
        return f"its checks fail: {last['error']}"
    is_late = time.time() - last["checked_at"] > (hours + paths.LATE_HOURS) * 3600
    return "its last check is overdue" if is_late else ""


def _by_aide(drill: Drill, made: float) -> Sighting:
    host = drill.host
    if not host.exists(paths.SETTINGS):
        return sighting("AIDE", NOT_SET_UP, "intrusion_detection_aide turns it on")
    if not ledger.scope_of(host):
        return sighting("AIDE", MISSED, "its baseline is gone")
    try:
        hours = ledger.load(host, paths.SETTINGS)["interval_hours"]
        cause = _why_no_check_comes(host, hours)
    except ledger.TROUBLE as error:
        return sighting("AIDE", UNKNOWN, str(error))
    if cause:
        return sighting("AIDE", MISSED, cause)
    try:
        # The program that the timer runs, and not this module's copy of its code.
        done = host.run([host.path(paths.PROGRAM), "drill", drill.firmware_file], paths.LONGEST_SECONDS)
    except Unreadable as error:
        return sighting("AIDE", MISSED, str(error))
    if done.status or drill.firmware_file not in done.stdout:
        return sighting("AIDE", MISSED, done.complaint or f"{paths.PROGRAM} reported nothing")
    return sighting("AIDE", DETECTED, f"when asked; by itself it looks every {hours} h", time.monotonic() - made)


def _firmware(drill: Drill, seconds: int) -> list[Sighting]:
    host, log, made = drill.host, AuditLog(drill.host), time.monotonic()
    drill.touch_firmware()
    if host.is_container():
        by_auditd = sighting("auditd", NOT_SET_UP, "this host is a container")
    elif not host.which("auditctl"):
        by_auditd = sighting("auditd", NOT_SET_UP, "the role auditd_policy installs it")
    else:
        by_auditd = await_sighting("auditd", lambda: log.has(os.path.basename(drill.firmware_file)), made, seconds, 0.1)
    # Its time does not include the wait for auditd.
    return [by_auditd, _by_aide(drill, time.monotonic())]


def _login(drill: Drill, seconds: int) -> list[Sighting]:
    since, made = int(time.time()) - 1, time.monotonic()
    drill.refuse_login()
    # Only root's lines, since any user can log under sshd's name.
    argv = ["journalctl", "--quiet", "--output=cat", f"--since=@{since}", "_UID=0"]
    argv += [f"SYSLOG_IDENTIFIER={name}" for name in ("sshd", "sshd-session", "sshd-auth")]
    return [await_sighting("sshd's log", lambda: drill.account in drill.host.output(argv), made, seconds, 0.2)]


def _model_alert(name: str, drill: Drill, seconds: int) -> list[Sighting]:
    since, made = int(time.time()) - 1, time.monotonic()
    model_events.MAKERS[name](drill)
    argv = ["journalctl", "--quiet", "--output=cat", f"--since=@{since}", "_UID=0", f"SYSLOG_IDENTIFIER={models.TAG}"]
    mark = models.alert_mark(f"{drill.mark}-{name}")
    return [await_sighting("model_protection", lambda: mark in drill.host.output(argv), made, seconds, 0.2)]


def _make_events(drill: Drill, seconds: int, lifetime: int, model_alerts: list[str]) -> dict[str, Any]:
    port, opened = drill.open_listener(lifetime), time.monotonic()
    events: dict[str, dict[str, Any]] = {}
    # A container has no audit system, and so only the budget.
    model_alerts = [name for name in model_alerts if name == "budget" or not drill.host.is_container()]
    kinds: list[tuple[str, Callable[[Drill, int], list[Sighting]], str]] = [
        ("firmware", _firmware, f"{drill.mark}-firmware"),
        ("login", _login, drill.account),
        *(
            (name, functools.partial(_model_alert, name), models.alert_mark(f"{drill.mark}-{name}"))
            for name in model_alerts
        ),
    ]
    for name, make, mark in kinds:
        began = time.monotonic()
        try:
            events[name] = {"mark": mark, "made": began, "sightings": make(drill, seconds), "not_made": ""}
        except (NotMade, Unreadable) as cause:
            events[name] = {"mark": mark, "made": began, "sightings": [], "not_made": str(cause)}
    events["listener"] = {"mark": f"{port}/tcp", "made": opened, "sightings": [], "not_made": ""}
    # As an age, since the controller has another clock.
    for event in events.values():
        event["age"] = time.monotonic() - event.pop("made")
    return {"events": events, "port": port}


def apply(run: Enforcement, settings: dict[str, Any]) -> dict[str, Any]:
    drill = Drill(run.host, settings["mark"])
    if settings["step"] == "make":
        return _make_events(drill, settings["seconds"], settings["lifetime"], settings["model_alerts"])
    drill.clean_up()
    return {}
