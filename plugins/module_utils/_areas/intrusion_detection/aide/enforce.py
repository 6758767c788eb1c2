"""Setting the scheduled check up, and taking it away."""

from __future__ import annotations

import itertools
import json
from collections.abc import Mapping
from typing import Any

from ...._core import blocks, systemd, units
from ...._core.enforcement import Enforcement, Refused
from ...._core.host import NETWORK_FILE_SYSTEMS, Host, Unreadable
from ...._core.integrity import check, database, ledger, paths
from ...._core.integrity.result import sound_result
from ...._core.integrity.scope import Scope, wanted_scope
from ...._core.programs import install_program, remove_program
from . import program

CHECKS = ("aide.scheduled",)
NEW_BASELINE = "new-baseline"
# Beyond these, what a site has added is taken for data.
MOST_EXTRA_FILES, MOST_EXTRA_GIB = 100_000, 50


def _refuse_data(host: Host, wanted: Scope, built_in: list[str]) -> None:
    extra = sorted(set(wanted.watched) - set(built_in))
    for mount in blocks.mounts(host):
        is_above = any(path.startswith(f"{mount.point}/") for path in extra)
        if mount.type.startswith(NETWORK_FILE_SYSTEMS) and (mount.point in wanted or is_above):
            raise Refused(
                f"AIDE would read {mount.point}, which is on a network file system ({mount.type}). "
                "Add it to intrusion_detection_exclude, or take it out of intrusion_detection_paths."
            )
    found = itertools.islice(wanted.walk(host, extra), MOST_EXTRA_FILES + 1) if extra else ()
    sizes = [info.st_size for _path, info in found]
    if len(sizes) > MOST_EXTRA_FILES or sum(sizes) > MOST_EXTRA_GIB << 30:
        raise Refused(
            f"intrusion_detection_paths holds more than {MOST_EXTRA_FILES} files or {MOST_EXTRA_GIB} GiB. "
            "AIDE is for programs and settings, not data: name less, or use intrusion_detection_exclude."
        )


def _is_sound(host: Host) -> bool:
    """Reading the whole baseline is kept for when a check has failed."""
    try:
        if "error" in (sound_result(host) or {"error": ""}):
            database.Database.read(host, paths.BASELINE)
    except Unreadable:
        return False
    return host.exists(paths.BASELINE)


def _keep_baseline(run: Enforcement, wanted: Scope, accepted: list[str]) -> None:
    host = run.host
    if not _is_sound(host):
        if host.exists(paths.HAD_BASELINE) and NEW_BASELINE not in accepted:
            run.note(
                "warning",
                "check the files",
                f"{paths.BASELINE} is gone or damaged. Once you trust the host, run with -e intrusion_detection_accept={NEW_BASELINE}",
            )
        elif run.change("make AIDE's baseline"):
            with check.alone(host):
                check.make_baseline(host, wanted)
        return
    result = sound_result(host)
    if result.get("id") and result["id"] in accepted and run.change(f"accept {result['count']} changed files"):
        with check.alone(host):
            # A scheduled check may just have found more.
            if ledger.load(host, paths.ALARMS)["id"] in accepted:
                check.accept(host)
    elif accepted and result.get("id") and result["id"] not in accepted:
        run.note("warning", "accept changed files", f"nothing was accepted: this host has {result['id']}")
    if ("error" in result or result.get("scope") != wanted.digest()) and run.change("run AIDE"):
        try:
            with check.alone(host):
                check.check(host, wanted)
        except (check.Postponed, Unreadable) as cause:
            run.note("warning", "run AIDE", str(cause))


def remove(run: Enforcement) -> None:
    host = run.host
    if not host.exists(paths.SETTINGS):
        return
    if host.exists(paths.FOLDER) and not run.check_mode:
        check.log(host, "warning", [{"event": "turned off"}])
    units.uninstall(run, (paths.TIMER, paths.SERVICE), [paths.FOLDER])
    remove_program(run, paths.PROGRAM)
    run.remove(paths.HAD_BASELINE)
    run.remove(paths.SETTINGS)


def apply(run: Enforcement, settings: Mapping[str, Any]) -> None:
    host, built_in = run.host, {name: run.text(f"{name}.j2").split() for name in ("watched", "excluded")}
    wanted = wanted_scope(host, {**settings, **built_in})
    stored = {"schema_version": 1, "scope": wanted.stored(), "interval_hours": settings["interval_hours"]}
    content = json.dumps(stored, indent=1) + "\n"
    if host.read(paths.SETTINGS) != content:
        _refuse_data(host, wanted, built_in["watched"])
    run.write(paths.SETTINGS, content, 0o600)
    install_program(run, paths.PROGRAM, program)
    units.install(run, paths.SERVICE, CHECKS, at_boot=False)
    units.install(run, paths.TIMER, CHECKS)
    _keep_baseline(run, wanted, settings["accept"])
    if run.check_mode or host.exists(paths.BASELINE):
        run.put(paths.HAD_BASELINE)
    if systemd.is_running(host) and not systemd.is_active(host, paths.TIMER):
        run.run(["systemctl", "start", paths.TIMER])
