"""Sum a drill up for all its hosts."""

from __future__ import annotations

import json
from typing import Any

from ..plugin_utils._ansible.action import PolicyAction, cause_of
from ..plugin_utils._areas.gpusec_drill import results
from ..plugin_utils._evidence import evidence


class ActionModule(PolicyAction):
    _requires_connection = False
    _VALID_ARGS = frozenset(("given",))

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        hosts = []
        for name, result in zip(self._task.args["given"]["hosts"], self._task.args["given"]["results"]):
            silent = {"mark": "", "events": {}, "error": cause_of(result) or "no answer", "is_cleaned_up": False}
            hosts.append(results.conclude(name, result.get("outcome", silent)))
        report = {"schema_version": 1, "ended_at": evidence.now(), "hosts": hosts}
        path = self.join_run(self.policy(task_vars)).write("drill.json", json.dumps(report, indent=1).encode() + b"\n")
        self._display.display(f"\n{results.render(hosts)}")
        failed = sum(bool(host["problems"]) for host in hosts)
        message = f"The drill failed on {failed} of {len(hosts)} hosts. See {path}."
        return {"file": str(path), **({"failed": True, "msg": message} if failed else {})}
