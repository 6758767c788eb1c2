"""Evidence on AIDE and Suricata. It reads the last scheduled result, and hashes nothing."""

from __future__ import annotations

import time
from typing import Any

from ..._core.host import Host, Unreadable, attempt
from ..._core.integrity import paths
from ..._core.integrity.result import last_result
from ..._core.integrity.scope import wanted_scope
from ..._core.observe import Probes
from .evidence import Aide, LastCheck, Suricata
from .suricata import state


def _last_check(host: Host, settings: dict[str, Any]) -> LastCheck | None:
    result = last_result(host)
    if result is None:
        return None
    try:
        if "checked_at" not in result:
            raise Unreadable(f"no check has succeeded: {result['error']}")
        return {
            "id": result["id"],
            "count": result["count"],
            "alarms": result["alarms"],
            "files": result["files"],
            "baseline_sha256": result["baseline_sha256"],
            "error": result.get("error"),
            "age_seconds": round(time.time() - result["checked_at"]),
            "has_wanted_scope": result["scope"] == wanted_scope(host, settings).digest(),
        }
    except (ValueError, KeyError, TypeError) as error:
        raise Unreadable(f"{paths.RESULT} is damaged") from error


def _timer(host: Host) -> str:
    done = host.run(["systemctl", "is-active", paths.TIMER])
    if not done.stdout.strip():
        raise Unreadable(f"systemctl does not know of {paths.TIMER}: {done.complaint}")
    return done.stdout.strip()


def aide(host: Host, arguments: dict[str, Any]) -> Aide:
    if not host.exists(paths.SETTINGS):
        return {"is_set_up": False}
    return {
        "is_set_up": True,
        "missing": [name for name in ("aide", paths.PROGRAM) if not (host.which(name) or host.exists(name))],
        "has_baseline": host.exists(paths.BASELINE),
        "timer": attempt(_timer, host),
        "last": attempt(_last_check, host, arguments),
    }


def _feed_ages(host: Host) -> dict[str, int]:
    feeds = (state.record(host) or {}).get("feeds", {})
    return {name: round(time.time() - feed["changed_at"]) for name, feed in feeds.items()}


def suricata(host: Host, _arguments: object) -> Suricata:
    if not host.exists(state.CONFIG):
        return {"is_set_up": False}
    process = state.daemon(host)
    found: Suricata = {"is_set_up": True, "is_running": bool(process), "feed_ages": attempt(_feed_ages, host)}
    if process:
        found["altered_files"] = attempt(state.altered_files, host)
        found["newer_files"] = state.newer_files(host, process)
        found["in_force"] = attempt(state.in_force, host)
    return found


PROBES: Probes = {"aide": aide, "suricata": suricata}
