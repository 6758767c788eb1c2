"""Counts of logins and driver errors, from what the journal has gained since the last run."""

from __future__ import annotations

import json
import re
import time
from typing import Any

from ..._core.host import Host, Unreadable
from .accounts import kind_of
from .metrics import Metrics

ACCOUNT_KINDS = ("person", "service", "break_glass", "unlisted")
ALARMING = ("break_glass", "unlisted")
# journald sets the fields that begin with _, so a user cannot add to the counts with `logger`.
# Each has a cursor of its own, so that a storm of kernel lines cannot hold back a login.
STREAMS = {
    "login": ("_UID=0", *(f"SYSLOG_IDENTIFIER={name}" for name in ("sshd", "sshd-session", "login"))),
    "kernel": ("_TRANSPORT=kernel",),
}
LOGIN = re.compile(r"Accepted \S+ for (\S+) from |pam_unix\(login:session\): session opened for user ([^\s(]+)")
# sshd also logs an unknown name's failed password, which would count twice.
REFUSAL = re.compile(
    r"Invalid user |Failed password for (?!invalid user )|User \S+ from \S+ not allowed"
    r"|(Connection (closed|reset) by|Disconnected from|Disconnecting) authenticating user "
)
PLACE = r"([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2})"
XID = re.compile(rf"NVRM: Xid \(PCI:{PLACE}[^)]*\): ([0-9]{{1,4}})\b")
AMDGPU = re.compile(rf"amdgpu {PLACE}\.[0-7]: .*?(GPU reset begin|ring \S+ timeout|page fault)")
AMDGPU_CODES = {"GPU": "reset", "ring": "timeout", "page": "page_fault"}
# How far back the first run looks, which after a boot is all of it.
FIRST_LOOK_SECONDS = 600
MOST_ENTRIES = 10_000
MOST_NAMES = 50


def _count(state: dict[str, Any], message: str, is_kernel: bool, when: float, settings: dict[str, Any]) -> None:
    if is_kernel:
        if found := XID.match(message) or AMDGPU.match(message):
            key = f"{found[1]}.0 {AMDGPU_CODES.get(found[2].split()[0], found[2])}"
            state["errors"][key] = [state["errors"].get(key, [0])[0] + 1, when]
    elif found := LOGIN.match(message):
        user = found[1] or found[2]
        kind = kind_of(user, settings) or ("unlisted" if settings["has_roster"] else "person")
        state["logins"][kind] = state["logins"].get(kind, 0) + 1
        if kind in ALARMING:
            state["alarming"][f"{kind} {user}"] = when
    elif REFUSAL.match(message):
        state["refusals"] += 1


def _read(host: Host, stream: str, state: dict[str, Any], settings: dict[str, Any]) -> int:
    cursors = state["cursors"]
    place = f"--after-cursor={cursors[stream]}" if stream in cursors else f"--since=@{state['since']}"
    options = ("--quiet", "--output=json", "--output-fields=MESSAGE", f"--lines={MOST_ENTRIES}")
    lines = list(filter(None, host.output(["journalctl", *options, place, *STREAMS[stream]]).split("\n")))
    for line in lines:
        try:
            entry = json.loads(line)
            cursors[stream], when = entry["__CURSOR"], int(entry["__REALTIME_TIMESTAMP"]) // 10**6
            message = entry.get("MESSAGE") or ""
            # What is not printable comes as a list of bytes, and a user chooses the process name in an Xid.
            text = message if isinstance(message, str) else bytes(message).decode(errors="replace")
        except (ValueError, KeyError, TypeError) as error:
            raise Unreadable("journalctl printed an entry of an unknown form") from error
        _count(state, text, stream == "kernel", when, settings)
    return len(lines)


def catch_up(host: Host, state: dict[str, Any], settings: dict[str, Any]) -> None:
    for name, start in {"errors": {}, "logins": {}, "alarming": {}, "refusals": 0, "cursors": {}}.items():
        state.setdefault(name, start)
    state.setdefault("since", int(max(time.time() - FIRST_LOOK_SECONDS, host.boot_time())))
    behind = [stream for stream in STREAMS if _read(host, stream, state, settings) >= MOST_ENTRIES]
    state["alarming"] = dict(sorted(state["alarming"].items(), key=lambda item: item[1])[-MOST_NAMES:])
    if behind:
        raise Unreadable(f"the journal has more {' and '.join(behind)} lines than one run reads")


def describe(state: dict[str, Any], metrics: Metrics) -> None:
    # From zero, since Prometheus sees no increase in a counter's first sample.
    for kind in ACCOUNT_KINDS:
        metrics.add("logins_total", state["logins"].get(kind, 0), account=kind)
    metrics.add("login_failures_total", state["refusals"])
    for key, when in state["alarming"].items():
        metrics.add("last_login_timestamp_seconds", when, **dict(zip(("account", "user"), key.split())))
    for key, (count, when) in state["errors"].items():
        labels = dict(zip(("gpu", "code"), key.split()))
        metrics.add("gpu_driver_errors_total", count, **labels)
        metrics.add("gpu_last_driver_error_timestamp_seconds", when, **labels)
