"""What model_protection keeps on a host. `drill` and auditd_policy read it too."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .. import records
from ..deferred import STATE_FOLDER
from ..host import Host

SETTINGS, STATE = "/etc/gpusec/models", f"{STATE_FOLDER}/models"
WATCH_PLAN, BUDGET_PLAN = f"{SETTINGS}/watch.json", f"{SETTINGS}/budget.json"
# The audit rules name these, and the kernel is told which folders and files are equivalent to them.
FOLDERS_ANCHOR, DECOYS_ANCHOR = f"{STATE}/folders", f"{STATE}/decoys"
TAG, TABLE = "gpusec-models", "inet gpusec_budget"
# No account has this uid. A drill adds to its counter, and its mark is the name of such a file in /run.
DRILL_UID, DRILL_NOTE = 4294967294, "gpusec-drill-*-budget"
GB = 10**9
BUDGET_FIELDS = ("bytes", "blocks", "networks", "interfaces", "spared", "logins", "spared_uids")
IF_DAMAGED = "Delete it, and run harden"


def render(record: Mapping[str, Any]) -> str:
    return json.dumps({"schema_version": 1, **record}, indent=1, sort_keys=True) + "\n"


def watch_plan(host: Host) -> dict[str, Any] | None:
    return records.read(host, WATCH_PLAN, ("folders", "decoy", "bulk_bytes", "bulk_files"), IF_DAMAGED)


def budget_plan(host: Host) -> dict[str, Any] | None:
    return records.read(host, BUDGET_PLAN, BUDGET_FIELDS, IF_DAMAGED)


def alert_mark(event_mark: str) -> str:
    """Only the alert has this. The raw audit record of the same event has the shorter one."""
    return f"{event_mark}-alert"
