"""Taking the collector and its exporter away."""

from __future__ import annotations

from ..._core import units
from ..._core.undo.undoing import Role, Undoing
from . import enforce, paths


def _undo(undo: Undoing) -> None:
    enforce.remove(undo.run)
    why = "the package's own exporter would serve anyone, in the clear"
    undo.keep_mask(f"{units.FOLDER}/{enforce.PACKAGES_UNIT}", "prometheus-node-exporter", why)


ROLE = Role((paths.PROGRAM, paths.FOLDER), _undo, needs={"gpusec_tls": [paths.FOLDER]})
