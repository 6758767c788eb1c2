"""The program on the host: what the timer runs, and what an admin runs by hand."""

from __future__ import annotations

import contextlib
import glob
import os
import shlex
import sys
import time

from ...._core.host import Host, Unreadable
from ...._core.integrity import aide, check, ledger, paths
from ...._core.integrity.result import last_result
from ...._core.integrity.scope import ACCOUNT_FILES

USAGE = "usage: gpusec-integrity check    compare the files with the baseline now, and list what differs"
# The timer fires hourly, each time at another minute.
EARLY_SECONDS = 1800


def _is_due(host: Host) -> bool:
    with contextlib.suppress(*ledger.TROUBLE):
        result, hours = last_result(host), ledger.load(host, paths.SETTINGS)["interval_hours"]
        if result and "error" not in result:
            return not 0 <= time.time() - result["checked_at"] < hours * 3600 - EARLY_SECONDS
    return True


def _check(host: Host, only_if_due: bool) -> int:
    with check.alone(host):
        if only_if_due and not _is_due(host):
            return 0
        scope = ledger.scope_of(host)
        if not scope:
            check.log(host, "alert", [{"event": "check failed", "cause": "the baseline or its settings are gone"}])
            raise Unreadable(f"{paths.BASELINE} or {paths.SETTINGS} is gone or damaged")
        check.check(host, scope)
        found = ledger.load(host, paths.ALARMS)
    lines = [f"{how}: {path!a}\n" for path, how in found["alarms"].items()]
    sys.stdout.writelines([*lines, f"id: {found['id']}\n"] if lines else ["no change but the collection's own\n"])
    # An alarm must not leave the unit failed, which health checks take for a broken node.
    return int(bool(lines) and not only_if_due)


def _drill(host: Host, path: str) -> int:
    """Look at a drill's file alone, and log it as a check would."""
    scope = ledger.scope_of(host)
    if not scope:
        raise Unreadable("its baseline is gone")
    done = aide.run(host, scope, "--check", f"--limit={path}")
    if not done.status & aide.ADDED or path not in done.stdout:
        raise Unreadable(f"it does not watch {paths.FIRMWARE}")
    check.log(host, "alert", [{"event": "added", "path": path}])
    sys.stdout.write(f"added: {path}\n")
    return 0


def _before_revert(host: Host, undo_file: str) -> int:
    """The guard's revert is the collection's change too. It runs with no controller, so it calls this itself."""
    restored = list(ACCOUNT_FILES)
    for words in map(shlex.split, (host.read(undo_file) or "").splitlines()):
        if words[:1] in (["restore"], ["rm"]):
            restored.append(glob.escape(words[2]))
    if scope := ledger.scope_of(host):
        ledger.store(host, paths.REVERTING, {"paths": restored, "states": ledger.states(host, scope, restored)})
    return 0


def _after_revert(host: Host) -> int:
    if scope := ledger.scope_of(host):
        before = ledger.load(host, paths.REVERTING)
        os.unlink(host.path(paths.REVERTING))
        ledger.add_differences(host, before["states"], ledger.states(host, scope, before["paths"]), only_links=False)
    return 0


def main() -> None:
    host, verb = Host(timeout=60), " ".join(sys.argv[1:])
    try:
        if verb.startswith("before-revert "):
            status = _before_revert(host, sys.argv[2])
        elif verb.startswith(f"drill {paths.DRILL_PREFIX}"):
            status = _drill(host, sys.argv[2])
        elif verb == "after-revert":
            status = _after_revert(host)
        elif verb in ("check", "check --if-due"):
            status = _check(host, verb != "check")
        else:
            raise Unreadable(USAGE)
    except (check.Postponed, Unreadable, OSError) as error:
        sys.stderr.write(f"{error}\n")
        status = 0 if isinstance(error, check.Postponed) and verb != "check" else 2
    raise SystemExit(status)
