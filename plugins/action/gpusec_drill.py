"""One host's drill, from its first event to its clean-up, so that no other host's slowness adds to its times."""

from __future__ import annotations

import json
import secrets
import time
from typing import Any

from ansible.errors import AnsibleError

from ..plugin_utils._ansible.action import PolicyAction, cause_of
from ..plugin_utils._areas.gpusec_drill import results
from ..plugin_utils._evidence import evidence, observation

# For the round trips, beyond the waits that the policy allows.
SPARE_SECONDS = 120


class ActionModule(PolicyAction):
    def _call(self, module: str, arguments: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        result: dict[str, Any] = self._execute_module(f"gpusec.hardening.{module}", arguments, task_vars=task_vars)
        if result.get("failed") or result.get("unreachable"):
            raise AnsibleError(cause_of(result))
        return result

    def _events(self, mark: str, policy: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        seconds = policy["gpusec_drill_timeout"]
        lifetime = 2 * seconds + policy["gpusec_host_timeout"] + SPARE_SECONDS
        made = self._call(
            "gpusec_drill", {"step": "make", "mark": mark, "seconds": seconds, "lifetime": lifetime}, task_vars
        )
        events = json.loads(json.dumps(made["events"]))
        for event in events.values():
            event["made"] = time.monotonic() - event.pop("age")
        asked = time.monotonic()
        probes = evidence.parse_probes(self._call("observe", observation.request(policy), task_vars).get("probes"))
        events["listener"]["sightings"].append(results.by_audit(probes, policy, made["port"], time.monotonic() - asked))
        return dict(events)

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        policy, host = self.policy(task_vars), task_vars["inventory_hostname"]
        if self._task.check_mode:
            return {"changed": True, "msg": "It would add a firmware file, be refused a login, and open a port."}
        mark = f"gpusec-drill-{secrets.token_hex(4)}"
        outcome: dict[str, Any] = {"mark": mark, "events": {}, "error": "", "is_cleaned_up": False}
        try:
            outcome["events"] = self._events(mark, policy, task_vars)
        except (AnsibleError, ValueError) as error:
            outcome["error"] = cause_of({"msg": str(error)})
        finally:
            try:
                self._call("gpusec_drill", {"step": "clean_up", "mark": mark}, task_vars)
                outcome["is_cleaned_up"] = True
            except AnsibleError as error:
                outcome["error"] = outcome["error"] or cause_of({"msg": str(error)})
        results.ask_siem(outcome["events"], host, self.policy(task_vars, "gpusec_drill", with_secrets=True))
        return {"changed": bool(outcome["events"]), "outcome": outcome}
