"""One host's drill, from its first event to its clean-up, so that no other host's slowness adds to its times."""

from __future__ import annotations

import json
import secrets
import time
from typing import Any

from ansible.errors import AnsibleError

from ..plugin_utils._ansible.action import cause_of
from ..plugin_utils._ansible.role import Result, RoleAction
from ..plugin_utils._areas.gpusec_drill import results
from ..plugin_utils._evidence import evidence, observation

# For the round trips, beyond the waits that the policy allows.
SPARE_SECONDS = 120


def _answered(result: Result) -> Result:
    if result.get("failed") or result.get("unreachable"):
        raise AnsibleError(cause_of(result))
    return result


class ActionModule(RoleAction):
    # The audit, which is one of the detectors, needs the whole policy.
    ROLE, READS_ROSTER, NEEDS_FIT_HOST = "gpusec_drill", True, False

    def _events(self, mark: str) -> dict[str, Any]:
        policy, seconds = self.values, self.values["gpusec_drill_timeout"]
        alerts = results.model_alerts(policy)
        lifetime = (2 + len(alerts)) * seconds + policy["gpusec_host_timeout"] + SPARE_SECONDS
        order = {"step": "make", "mark": mark, "seconds": seconds, "lifetime": lifetime, "model_alerts": alerts}
        made = _answered(self.send(order))
        events = json.loads(json.dumps(made["events"]))
        for event in events.values():
            event["made"] = time.monotonic() - event.pop("age")
        asked = time.monotonic()
        seen = self._execute_module("gpusec.hardening.observe", observation.request(policy), task_vars=self.variables)
        probes = evidence.parse_probes(_answered(seen).get("probes"))
        events["listener"]["sightings"].append(results.by_audit(probes, policy, made["port"], time.monotonic() - asked))
        return dict(events)

    def apply(self) -> Result:
        if self._task.check_mode:
            return {"changed": True, "msg": "It would add a firmware file, be refused a login, and open a port."}
        mark = f"gpusec-drill-{secrets.token_hex(4)}"
        outcome: dict[str, Any] = {"mark": mark, "events": {}, "error": "", "is_cleaned_up": False}
        try:
            outcome["events"] = self._events(mark)
        except (AnsibleError, ValueError) as error:
            outcome["error"] = cause_of({"msg": str(error)})
        finally:
            try:
                _answered(self.send({"step": "clean_up", "mark": mark}))
                outcome["is_cleaned_up"] = True
            except AnsibleError as error:
                outcome["error"] = outcome["error"] or cause_of({"msg": str(error)})
        results.ask_siem(outcome["events"], self.variables["inventory_hostname"], self.with_secrets)
        return {"changed": bool(outcome["events"]), "outcome": outcome}
