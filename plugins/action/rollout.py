"""Open a roll-out's ledger, or sum it up."""

from __future__ import annotations

import atexit
import json
import multiprocessing
import re
from typing import Any

from ansible.utils.display import Display

from ..module_utils.files import replace_file
from ..plugin_utils.action import PolicyAction
from ..plugin_utils.policy.values import Invalid
from ..plugin_utils.upgrade import summary
from ..plugin_utils.upgrade.ledger import FAILURES, of_this_run


# Once Ansible has lost a whole batch it runs no further task, not even of a later play. It imports an action before it
# forks, so this is registered in the process that ends last.
@atexit.register
def _sum_up_if_cut_short() -> None:
    ledger = of_this_run()
    if not multiprocessing.parent_process() and ledger.is_open:
        Display().display(f"The run ended early.\n{summary.render(summary.outcomes(ledger, ledger.hosts))}")


class ActionModule(PolicyAction):
    _requires_connection = False
    _VALID_ARGS = frozenset(("state", "batch"))

    def _start(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        if "gpusec_hosts" not in task_vars:
            raise Invalid("upgrade reboots hosts, so name them: -e gpusec_hosts=PATTERN.")
        batch = str(self._task.args["batch"])
        if not re.fullmatch(r"[1-9][0-9]{0,5}%?", batch):
            raise Invalid(f"gpusec_upgrade_batch must be a number of hosts or a share such as 10%, not {batch[:40]!r}.")
        of_this_run().start(task_vars["ansible_play_hosts_all"])
        return {}

    def _sum_up(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        ledger = of_this_run()
        results = summary.outcomes(ledger, ledger.hosts)
        self._display.display(f"\n{summary.render(results)}")
        ledger.close()
        path = self.join_run(self.policy(task_vars)).folder / "upgrade.json"
        replace_file(str(path), json.dumps({"schema_version": 1, "hosts": results}, indent=1).encode() + b"\n", 0o640)
        unfinished = sum(result["outcome"] in FAILURES for result in results)
        if unfinished:
            return {
                "failed": True,
                "msg": f"The upgrade is not done on {unfinished} of {len(results)} hosts. See {path}.",
            }
        return {"file": str(path)}

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        return self._start(task_vars) if self._task.args["state"] == "started" else self._sum_up(task_vars)
