"""Setting both detectors up, so that no fault of Suricata's keeps AIDE from it."""

from __future__ import annotations

from typing import Any

from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Unreadable
from .aide import enforce as aide
from .suricata import enforce as suricata

ROLE = "intrusion_detection"
CHECKS = {"aide": ["aide.changes", "aide.scheduled"], "suricata": ["suricata.running", "suricata.feeds"]}


def _converge(run: Enforcement, name: str, settings: dict[str, Any]) -> list[str]:
    """It gives the package that is missing, if any."""
    part = aide if name == "aide" else suricata
    if not settings[name]:
        part.remove(run)
    elif run.host.which(name):
        part.apply(run, settings)
    else:
        return [name]
    return []


def apply(run: Enforcement, settings: dict[str, Any]) -> dict[str, bool]:
    missing, fault = [], None
    try:
        if settings["suricata"]:
            if "refusal" in settings:
                raise Refused(settings["refusal"])
            suricata.vet_interface(run.host, settings["interface"])
            if suricata.lacks_feeds(run, settings):
                return {"lacks_feeds": True}
        missing = _converge(run, "suricata", settings)
    except (Refused, Unreadable, OSError) as error:
        fault = error
    is_called_again = False
    # One at a time, so that AIDE is set up before Suricata's package is tried.
    for name in _converge(run, "aide", settings) + missing:
        if not is_called_again and run.ask_for([name], CHECKS[name]):
            is_called_again = not run.check_mode
            if name == "suricata":
                suricata.before_install(run)
    run.record_deferred(ROLE)
    if fault and not is_called_again:
        raise fault
    return {}
