"""Where the integrity check keeps its files."""

from __future__ import annotations

from ..deferred import STATE_FOLDER

PROGRAM = "/usr/local/sbin/gpusec-integrity"
SERVICE, TIMER = "gpusec-integrity.service", "gpusec-integrity.timer"
# The timer's delay, and the check's own time.
LATE_HOURS = 3
LONGEST_SECONDS = 6 * 3600

SETTINGS = "/etc/gpusec/integrity/settings.json"
# Apart from the baseline, so that deleting that does not earn a new one.
HAD_BASELINE = "/etc/gpusec/integrity/had-baseline"

FOLDER = f"{STATE_FOLDER}/integrity"
CONFIG = f"{FOLDER}/aide.conf"
BASELINE = f"{FOLDER}/baseline.db"
# What the last check saw.
SEEN = f"{FOLDER}/seen.db"
DRAFT = f"{FOLDER}/draft.db"
REPORT = f"{FOLDER}/aide-report.txt"
RESULT = f"{FOLDER}/result.json"
ALARMS = f"{FOLDER}/alarms.json"
LEDGER = f"{FOLDER}/ledger"
REVERTING = f"{FOLDER}/before-revert.json"
LEDGER_LOCK = f"{FOLDER}/ledger.lock"
CHECK_LOCK = f"{FOLDER}/check.lock"

FIRMWARE = "/usr/lib/firmware"
DRILL_PREFIX = f"{FIRMWARE}/gpusec-drill-"
