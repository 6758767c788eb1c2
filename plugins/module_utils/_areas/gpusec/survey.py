"""The first contact of `harden`."""

from __future__ import annotations

from ..._core import deferred
from ..._core.enforcement import Enforcement


def survey(run: Enforcement, settings: dict[str, str]) -> dict[str, list[str]]:
    if "forget" in settings:
        run.record_deferred(settings["forget"])
    return {"deferring": deferred.owners(run.host)}
