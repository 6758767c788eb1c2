"""Open a roll-out's ledger, or sum it up."""

from __future__ import annotations

import atexit
import json
import multiprocessing
import os
import re
from typing import Any

from ansible.utils.display import Display

from ..module_utils._core.host import Unreadable
from ..plugin_utils._ansible import internals, lasting
from ..plugin_utils._ansible.action import PolicyAction
from ..plugin_utils._areas.gpusec_upgrade import summary
from ..plugin_utils._areas.gpusec_upgrade.ledger import FAILURES, of_this_run
from ..plugin_utils._areas.gpusec_upgrade.memory import Memory, folder_of
from ..plugin_utils._areas.gpusec_upgrade.policy import BATCH
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._policy import roles
from ..plugin_utils._policy.values import convert


# Once Ansible has lost a whole batch it runs no further task, not even of a later play. It imports an action before it
# forks, so this is registered in the process that ends last.
@atexit.register
def _sum_up_if_cut_short() -> None:
    ledger = of_this_run()
    if not multiprocessing.parent_process() and ledger.is_open:
        Display().display(
            f"The run ended early.\n{summary.render(summary.outcomes(ledger, ledger.hosts), ledger.playbook)}"
        )


class ActionModule(PolicyAction):
    _requires_connection = False
    _VALID_ARGS = frozenset(("step", "given"))

    def _memory(self, named: str, task_vars: dict[str, Any]) -> Memory:
        fix = "Set gpusec_upgrade_state_dir to a folder on the controller that is writable, and outlasts the run."
        is_a_job = lasting.is_in_a_job(task_vars)
        if is_a_job and not named:
            raise Invalid(f"AWX throws a job's own folders away, so the next job would forget a lost canary. {fix}")
        folder = folder_of(named)
        nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
        if not folder.is_absolute() or not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise Invalid(f"A roll-out remembers its canaries in {folder}, which is no writable, absolute path. {fix}")
        if is_a_job and (cause := lasting.why_fleeting(nearest)):
            raise Invalid(f"The next job would forget a lost canary, since {nearest} {cause}. {fix}")
        return Memory(folder)

    def _open_ledger(self, task_vars: dict[str, Any], hosts: list[str], playbook: str) -> list[str]:
        """Gives the hosts with those first that an earlier run left on trial, or none if there are no such."""
        policy = self.policy(task_vars, only_role="gpusec_upgrade")
        memory, dismissed = (
            self._memory(policy["gpusec_upgrade_state_dir"], task_vars),
            policy["gpusec_upgrade_dismiss"],
        )
        if dismissed and "gpusec_upgrade_dismiss" not in internals.extra_vars(self._loader):
            raise Invalid("gpusec_upgrade_dismiss would hold for later runs too. Remove it, and pass it with -e.")
        try:
            on_trial = {trial.host for trial in memory.trials()}
            known = on_trial | {each.host for each in memory.unverified()}
        except Unreadable as error:
            raise Invalid(f"{error}.") from error
        for name in dismissed:
            if name not in known:
                self._display.warning(f"gpusec_upgrade_dismiss names {name}, which {memory.folder} has no record of.")
            elif not self._task.check_mode:
                memory.end(name)
                memory.forget_unverified(name)
        of_this_run().start(hosts, memory.folder, dismissed, playbook)
        first = on_trial.intersection(hosts).difference(dismissed)
        return sorted(hosts, key=lambda name: name not in first) if first else []

    def _start(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        if "gpusec_hosts" not in task_vars:
            raise Invalid("upgrade reboots hosts, so name them: -e gpusec_hosts=PATTERN.")
        batch = str(self._task.args["given"]["batch"])
        if not re.fullmatch(BATCH, batch):
            raise Invalid(f"gpusec_upgrade_batch must be a number of hosts or a share such as 10%, not {batch[:40]!r}.")
        return {"order": self._open_ledger(task_vars, list(map(str, task_vars["ansible_play_hosts_all"])), "upgrade")}

    def _wants_a_drain(self, task_vars: dict[str, Any], host: str) -> bool:
        variables = internals.variables_of(self, task_vars, host)
        if "gpusec_drain" not in variables:
            return False
        given = self._templar.copy_with_new_env(available_variables=variables).template(variables["gpusec_drain"])
        return bool(convert("gpusec_drain", given, {"type": "bool"}))

    def _start_draining(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        hosts = [str(name) for name in task_vars["ansible_play_hosts_all"] if self._wants_a_drain(task_vars, name)]
        if hosts:
            self._open_ledger(task_vars, hosts, "harden")
        return {"is_wanted": bool(hosts)}

    def _order(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        """The hosts that need a drain. One that an earlier run left part-way is the canary again."""
        ledger = of_this_run()
        self.hand_the_run_on()
        entries = {} if ledger.is_stopped else {host: ledger.entry(host) for host in ledger.hosts}
        due = [host for host, entry in entries.items() if "kind" in entry]
        variables = internals.variables_of(self, task_vars, ledger.hosts[0])
        return {
            "order": sorted(due, key=lambda host: not entries[host]["node"]["is_touched"]),
            "batch": self.policy(variables, roles.FLEET_ROLE)["gpusec_drain_batch"],
        }

    def _sum_up(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        ledger = of_this_run()
        results = summary.outcomes(ledger, ledger.hosts)
        self._display.display(f"\n{summary.render(results, ledger.playbook)}")
        ledger.close()
        run = self.join_run(self.policy(task_vars))
        name = "upgrade.json" if ledger.playbook == "upgrade" else "drains.json"
        path = run.write(name, json.dumps({"schema_version": 1, "hosts": results}, indent=1).encode() + b"\n")
        unfinished = sum(result["outcome"] in FAILURES for result in results)
        if unfinished:
            return {
                "failed": True,
                "msg": f"The {ledger.playbook} is not done on {unfinished} of {len(results)} hosts. See {path}.",
            }
        return {"file": str(path)}

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        steps = {
            "start": self._start,
            "start_draining": self._start_draining,
            "order": self._order,
            "sum_up": self._sum_up,
        }
        return steps[self._task.args["step"]](task_vars)
