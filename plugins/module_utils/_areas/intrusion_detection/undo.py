"""Taking both detectors away. Their alerts stay in the logs."""

from __future__ import annotations

from ..._core import units
from ..._core.integrity import paths
from ..._core.undo.undoing import Role, Undoing
from .aide import enforce as aide
from .suricata import enforce as suricata
from .suricata import state


def _undo(undo: Undoing) -> None:
    suricata.remove(undo.run)
    aide.remove(undo.run)
    undo.keep_mask(suricata.PACKAGED_UNIT, "suricata", "the package's own Suricata would start on eth0")


ROLE = Role((f"{units.FOLDER}/{state.UNIT}", state.FOLDER, paths.SETTINGS, paths.PROGRAM, paths.FOLDER), _undo)
