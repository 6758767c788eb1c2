"""Where the guard keeps its revert, and the change that is armed or was last undone."""

from __future__ import annotations

from ..deferred import STATE_FOLDER

FOLDER = f"{STATE_FOLDER}/guard"
LOCK = f"{FOLDER}/lock"
REVERT = f"{FOLDER}/revert.sh"
# A change's folder takes these names in turn. Each step is one rename, so a crash leaves one of them.
ARMED, REVERTING, REVERTED = (f"{FOLDER}/{state}" for state in ("armed", "reverting", "reverted"))
CONFIRMED = f"{FOLDER}/confirmed"
BOOT_UNIT = "gpusec-guard.service"
BOOT_UNIT_FILE = f"/etc/systemd/system/{BOOT_UNIT}"
BOOT_LINK = f"/etc/systemd/system/sysinit.target.wants/{BOOT_UNIT}"
