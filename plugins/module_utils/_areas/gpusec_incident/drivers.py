"""Asking AIDE about drivers and firmware before a release. No package has a digest of a module that DKMS built."""

from __future__ import annotations

from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host, Unreadable
from ..._core.integrity import check, ledger, paths
from ..._core.integrity.scope import Scope
from ..._core.text import some


def _alarms(host: Host, is_fresh: bool) -> tuple[str, dict[str, str]]:
    scope = ledger.scope_of(host)
    if not scope:
        raise Unreadable("its baseline or its settings are gone")
    if not is_fresh:
        found = ledger.load(host, paths.ALARMS)
    else:
        with check.alone(host):
            check.check(host, scope)
            found = ledger.load(host, paths.ALARMS)
    return found["id"], found["alarms"]


def compare(run: Enforcement) -> list[str]:
    """Gives events, or refuses. A check rewrites AIDE's state, so check mode reads the last one."""
    if not any(map(run.host.exists, (paths.SETTINGS, paths.HAD_BASELINE, paths.BASELINE))):
        return ["AIDE is not set up, so modules that DKMS built are NOT verified"]
    try:
        name, alarms = _alarms(run.host, is_fresh=not run.check_mode)
    except (check.Postponed, Unreadable, OSError, ValueError, KeyError) as error:
        raise Refused(f"AIDE could not check the drivers and firmware: {error}") from error
    guarded = Scope(run.text("watched-drivers.j2").split())
    shown = {path: f"{path!a} ({how})" for path, how in alarms.items()}
    if altered := [text for path, text in shown.items() if path in guarded]:
        raise Refused(
            f"AIDE finds altered driver or firmware files: {some(altered, 8)}. "
            f"Put them back, or run harden with intrusion_detection_accept={name} if you made each change."
        )
    others = [f"AIDE finds other files altered: {some(list(shown.values()), 20)}"] * bool(shown)
    return ["AIDE finds no driver or firmware file altered" + " at its last check" * run.check_mode, *others]
