"""Choose the kept bundles that a report needs."""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..plugin_utils._ansible.reporting import EvidenceAction
from ..plugin_utils._areas.gpusec import delivery, publish, recall
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._evidence import evidence
from ..plugin_utils._judge import history
from ..plugin_utils._policy import roles

BUNDLE_NAME = re.compile(r"gpusec-audit-[0-9TZ]+-[0-9a-f]+\.zip")
# Back far enough to hold the run before a weekly audit, and ahead for a run that ends after midnight.
DAYS = range(-8, 2)


def _published(task_vars: Mapping[str, Any]) -> list[str]:
    summaries = publish.earlier_summaries(task_vars)
    names = [str(summary.get("bundle")) if isinstance(summary, Mapping) else "" for summary in summaries]
    if not all(map(BUNDLE_NAME.fullmatch, names)):
        raise Invalid("An audit job published no bundle. Give it gpusec_bundle_signing_key.")
    if not names and "awx_workflow_job_id" in task_vars:
        raise Invalid(
            "No audit job of this workflow published a summary, and older evidence must not stand in for theirs."
        )
    return sorted(names)


def bundles_wanted(policy: Mapping[str, Any]) -> list[str]:
    when = recall.as_of(policy)
    day = datetime.date.fromisoformat(evidence.now()[:10] if when in ("today", "collected") else when)
    patterns = [f"gpusec-audit-{day + datetime.timedelta(offset):%Y%m%d}T*.zip" for offset in DAYS]
    period = history.days_between(first, day.isoformat()) if (first := recall.since(policy)) else []
    return patterns + [
        f"gpusec-{kind}-{each.replace('-', '')}T*.zip" for each in period for kind in ("audit", "offboard")
    ]


class ActionModule(EvidenceAction):
    def work(self, task_vars: dict[str, Any], policy: dict[str, Any]) -> dict[str, Any]:
        names, patterns = _published(task_vars), []
        folder = Path(delivery.local_folder(policy) or self.join_run(policy).folder / "retrieved").expanduser()
        if policy["gpusec_bundle_host"]:
            folder.mkdir(mode=0o700, exist_ok=True)
            patterns = names + bundles_wanted(policy)
        elif policy["gpusec_bundle_url"] and names and not policy["gpusec_bundle_dir"]:
            with_token = self.policy(task_vars, roles.FLEET_ROLE, with_secrets=True)
            for name in names:
                delivery.download(folder / name, with_token)
        elif not policy["gpusec_bundle_dir"]:
            raise Invalid(
                "Set gpusec_bundle_dir. An HTTPS address has no listing, so it serves only a workflow, whose audit jobs name their bundles."
            )
        return {
            "folder": str(folder),
            "patterns": patterns,
            "report_from": [str(folder / name) for name in names if not recall.since(policy)] or [str(folder)],
            "drift_from": policy["gpusec_drift_from"] or [str(folder)] * bool(policy["gpusec_bundle_dir"]),
        }
