"""Write and sign the record of an offboarding, and name what is left to others."""

from __future__ import annotations

import json
import re
from typing import Any

from ..module_utils._core.text import some
from ..plugin_utils._ansible.reporting import EvidenceAction
from ..plugin_utils._ansible.response import operator, printable
from ..plugin_utils._areas.gpu_access import offboarding
from ..plugin_utils._areas.gpusec import delivery
from ..plugin_utils._core import collection
from ..plugin_utils._evidence import bundle, evidence
from ..plugin_utils._policy import roles
from ..plugin_utils._policy.values import convert


class ActionModule(EvidenceAction):
    _VALID_ARGS = frozenset(("given",))

    def work(self, task_vars: dict[str, Any], policy: dict[str, Any]) -> dict[str, Any]:
        given, now = self._task.args["given"], evidence.now()
        results, person = given["results"], str(given["person"])
        is_undo = convert("gpusec_offboard_undo", given["undo"], {"type": "bool"})
        answers = list(results.values())
        jobs, left = offboarding.cancelled_jobs(answers), [] if is_undo else offboarding.left_to_others(person, answers)
        cancelled = [f"{'Would cancel' if self._task.check_mode else 'Cancelled'} Slurm jobs: {some(jobs, 20)}"]
        for line in [*cancelled * bool(jobs), *(f"Still to do. {step}" for step in left)]:
            self._display.display(printable(line))
        if self._task.check_mode:
            return {}
        run = self.join_run(policy)
        record = {
            "schema_version": offboarding.SCHEMA_VERSION,
            "collection_version": collection.version(),
            "time": now,
            "operator": operator(task_vars),
            "action": "readmit" if is_undo else "offboard",
            "person": person,
            "key": str(given["key"]),
            "cancelled_jobs": jobs,
            "left_to_others": left,
            "hosts": [offboarding.of_host(str(name), result) for name, result in results.items()],
        }
        stem = f"offboard-{re.sub('[-:]', '', now)}-{run.id[:8]}"
        path = run.write(f"{stem}.json", json.dumps(record, indent=1).encode() + b"\n")
        if not (key := policy["gpusec_bundle_signing_key"]):
            self._display.display(f"Record: {path}")
            self._display.warning(
                "The record is not signed. To sign it, set gpusec_bundle_signing_key and run this again."
            )
            return {"record": str(path)}
        packed = run.folder / f"gpusec-{stem}.zip"
        bundle.write(packed, {"offboarding.json": path}, {"run": run.id, "generated_at": now, "evidence": []}, key)
        run.share([packed])
        self._display.display(f"Record: {path}\nSigned: {packed}")
        problems = delivery.send(packed, self.policy(task_vars, roles.FLEET_ROLE, with_secrets=True))
        return {
            "record": str(path),
            "bundle": str(packed),
            **({"failed": True, "msg": " ".join(problems)} if problems else {}),
        }
