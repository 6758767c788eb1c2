"""One check: AIDE compares the files with the baseline, and the ledger says which differences are the collection's."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import stat
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..files import make_folder, replace_file
from ..host import Host, Unreadable
from . import aide, database, ledger, paths
from .database import ABSENT, Database
from .result import sound_result
from .scope import Scope

SYSLOG_TAG = "gpusec-integrity"
MOST_SHOWN = 50
MOST_LOGGED = 500
ATTEMPTS = 3
OVERWRITTEN = "changed by another, then by the collection"
UNDONE = "put back as it was before the collection changed it"


class Postponed(Exception):
    """The collection is changing files, so a check now would see them half-way."""


class Step(NamedTuple):
    before: str
    after: str
    is_done: bool


def verdict(baseline: str, steps: Sequence[Step], seen: str) -> str | None:
    """What somebody else did to a file, if anything."""
    possible = {baseline}
    for step in steps:
        if step.before not in possible:
            return OVERWRITTEN
        possible = {step.after} if step.is_done else {step.before, step.after}
    if seen in possible:
        return None
    if seen == baseline:
        return UNDONE
    return "removed" if seen == ABSENT else "added" if possible == {ABSENT} else "changed"


def _is_mere_folder(before: str, after: str) -> bool:
    """One that comes or goes holds nothing but what is reported by itself."""
    either = before or after
    return (
        bool(either and not (before and after))
        and stat.S_ISDIR(database.parts(either)[0])
        and database.is_plain(either)
    )


def log(host: Host, priority: str, events: Sequence[dict[str, Any]]) -> None:
    if events:
        lines = "".join(f"{json.dumps(event)}\n" for event in events)
        with contextlib.suppress(Unreadable):
            host.run(["logger", "--size", "8192", "--priority", f"auth.{priority}", "--tag", SYSLOG_TAG], stdin=lines)


@contextlib.contextmanager
def alone(host: Host) -> Iterator[None]:
    make_folder(host.path(paths.FOLDER), 0o700)
    with open(host.path(paths.CHECK_LOCK), "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _records(host: Host, scope: Scope) -> list[str]:
    with ledger.locked(host, fcntl.LOCK_EX):
        if not ledger.settle_abandoned(host, scope):
            raise Postponed("the collection is installing packages")
        return ledger.names(host, ledger.INTENDED, ledger.DONE)


def _steps(host: Host, records: Sequence[str]) -> dict[str, list[Step]]:
    steps: dict[str, list[Step]] = {}
    for name in records:
        for path, (before, after) in ledger.load(host, name)["changes"].items():
            steps.setdefault(path, []).append(Step(before, after, name.endswith(ledger.DONE)))
    return steps


def _forget(host: Host, records: Sequence[str], kept: set[str]) -> None:
    """The records of a file with an alarm stay, or the next check would not see the gap in them."""
    for name in records:
        changes = ledger.load(host, name)["changes"]
        if not (left := {path: pair for path, pair in changes.items() if path in kept}):
            os.unlink(host.path(name))
        elif left != changes:
            ledger.store(host, name, {"changes": left})


def _look(host: Host, scope: Scope, verb: str) -> tuple[Database, int]:
    began = time.time()
    done = aide.run(host, scope, verb)
    replace_file(host.path(paths.REPORT), done.stdout.encode(), 0o600)
    seen = Database.read(host, paths.DRAFT)
    os.unlink(host.path(paths.DRAFT))
    if not seen.entries:
        raise Unreadable("aide found none of the watched files")
    seen.scope = {**scope.stored(), "began": began}
    return seen, done.status


def _look_undisturbed(host: Host, scope: Scope) -> tuple[Database, int, list[str]]:
    for _attempt in range(ATTEMPTS):
        records = _records(host, scope)
        seen, status = _look(host, scope, "--update")
        if _records(host, scope) == records:
            return seen, status, records
    raise Postponed("the collection kept changing files")


def _conclude(host: Host, baseline: Database, seen: Database, alarms: dict[str, str], records: list[str]) -> None:
    """The baseline names the records that it has taken in, so that dying before they are deleted does no harm."""
    baseline.columns = seen.columns
    baseline.scope = {**seen.scope, "taken": records, "but_for": sorted(alarms)}
    seen.write(host, paths.SEEN)
    digest = baseline.write(host, paths.BASELINE)
    _finish_forgetting(host, baseline)
    listed = [[path, alarms[path], seen.state(path)] for path in sorted(alarms)]
    # The same on every host that has the same changes.
    name = f"changes-{hashlib.sha256(json.dumps(listed).encode()).hexdigest()[:16]}" if alarms else ""
    ledger.store(host, paths.ALARMS, {"id": name, "alarms": alarms, "records": records})
    shown = [[path.encode(errors="backslashreplace").decode(), how] for path, how, _state in listed[:MOST_SHOWN]]
    result = {"checked_at": seen.scope["began"], "files": len(seen.entries), "baseline_sha256": digest}
    result.update(
        scope=Scope(seen.scope["watched"], seen.scope["excluded"]).digest(), id=name, count=len(alarms), alarms=shown
    )
    ledger.store(host, paths.RESULT, result)
    summary = {key: result[key] for key in ("id", "count", "files", "baseline_sha256")}
    log(host, "alert" if alarms else "info", [{"event": "checked", **summary}])


def _finish_forgetting(host: Host, baseline: Database) -> None:
    with ledger.locked(host, fcntl.LOCK_EX):
        taken = [name for name in baseline.scope.get("taken", ()) if host.exists(name)]
        _forget(host, taken, set(baseline.scope.get("but_for", ())))


def make_baseline(host: Host, scope: Scope) -> None:
    records = ledger.names(host, ledger.INTENDED, ledger.DONE, ledger.INSTALLING)
    for name in records:
        os.unlink(host.path(name))
    seen, _status = _look(host, scope, "--init")
    log(host, "warning", [{"event": "new baseline"}])
    _conclude(host, Database(seen.columns, dict(seen.entries), {}), seen, {}, [])


def _compare(host: Host, scope: Scope) -> None:
    baseline = Database.read(host, paths.BASELINE)
    _finish_forgetting(host, baseline)
    earlier = Scope(baseline.scope["watched"], baseline.scope["excluded"])
    seen, status, records = _look_undisturbed(host, scope)
    differing = {path for path in {*baseline.entries, *seen.entries} if baseline.state(path) != seen.state(path)}
    if status and not differing:
        raise Unreadable(f"aide found a difference that its database does not show: see {paths.REPORT}")
    steps, alarms = _steps(host, records), {}
    for path in sorted({*differing, *steps}):
        before, after = baseline.state(path), seen.state(path)
        # What the policy has just added or dropped has nothing to be compared with.
        is_comparable = path in earlier and path in scope and not _is_mere_folder(before, after)
        if is_comparable and (how := verdict(before, steps.get(path, ()), after)):
            alarms[path] = how
        else:
            baseline.take(path, seen)
    log(host, "alert", [{"event": how, "path": path} for path, how in list(alarms.items())[:MOST_LOGGED]])
    # A drill's empty file is logged like any other, but would otherwise stay in the result long after it has gone.
    for path in [path for path in alarms if path.startswith(paths.DRILL_PREFIX)]:
        if seen.state(path).endswith(database.digest(b"")):
            del alarms[path]
    _conclude(host, baseline, seen, alarms, records)


def check(host: Host, scope: Scope) -> None:
    """A check that fails keeps the last one's alarms, and adds why."""
    try:
        _compare(host, scope)
    except ledger.TROUBLE as error:
        cause = str(error) if isinstance(error, (Unreadable, OSError)) else f"its state is damaged ({error!r})"
        log(host, "alert", [{"event": "check failed", "cause": cause}])
        ledger.store(host, paths.RESULT, {**sound_result(host), "error": cause})
        raise Unreadable(cause) from error


def accept(host: Host) -> None:
    """Take what the last check saw into the baseline: that, and not what the files have become since."""
    baseline, seen = Database.read(host, paths.BASELINE), Database.read(host, paths.SEEN)
    last = ledger.load(host, paths.ALARMS)
    for path in last["alarms"]:
        baseline.take(path, seen)
    log(host, "warning", [{"event": "accepted", "id": last["id"], "count": len(last["alarms"])}])
    _conclude(host, baseline, seen, {}, last["records"])
