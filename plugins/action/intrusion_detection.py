"""Set AIDE and Suricata up. A feed's entries are read and sent only for a host that lacks them."""

from __future__ import annotations

import json
from typing import Any

from ..plugin_utils._ansible.action import PolicyAction, gate
from ..plugin_utils._areas.intrusion_detection import feeds
from ..plugin_utils._core.errors import Invalid

ROLE = "intrusion_detection"


class ActionModule(PolicyAction):
    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        policy = self.policy(task_vars, only_role=ROLE)

        def options(switch: str, *names: str) -> dict[str, Any] | None:
            return {name: policy[f"{ROLE}_{name}"] for name in names} if policy[f"{ROLE}_{switch}"] else None

        def call(with_entries: bool) -> dict[str, Any]:
            suricata = options("suricata", "interface", "home_networks", "feeds")
            if suricata:
                try:
                    suricata["feeds"] = [feeds.read(feed, with_entries) for feed in suricata["feeds"]]
                except Invalid as error:
                    # The module fails with this, once it has seen to AIDE.
                    suricata = {"refusal": " ".join(error.problems)}
            request = {"aide": options("aide", "paths", "exclude", "interval_hours", "accept"), "suricata": suricata}
            arguments = {"request": json.dumps(request), **gate(policy)}
            return dict(self._execute_module(module_args=arguments, task_vars=task_vars))

        result = call(with_entries=False)
        return call(with_entries=True) if result.get("lacks_feeds") else result
