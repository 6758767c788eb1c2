"""One step of `upgrade` for one node."""

from __future__ import annotations

import json
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._core.host import Unreadable
from ..plugin_utils._ansible import internals, remote
from ..plugin_utils._ansible.action import PolicyAction, cause_of
from ..plugin_utils._areas.gpusec_upgrade import plan
from ..plugin_utils._areas.gpusec_upgrade.ledger import of_this_run
from ..plugin_utils._areas.gpusec_upgrade.steps import Steps
from ..plugin_utils._core.errors import HostSilent, StepFailed
from ..plugin_utils._evidence import observation


class ActionModule(PolicyAction):
    _VALID_ARGS = frozenset(("step",))
    _variables: dict[str, Any]
    _request: dict[str, Any]

    def _call(self, module: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return remote.call(self, module, arguments, self._variables)

    def ask(self, verb: str, **more: Any) -> dict[str, Any]:
        said = self._call("gpusec_upgrade", {"step": verb, "request": json.dumps({**self._request, **more})})
        return dict(json.loads(said["answer"]))

    def pending(self) -> dict[str, str]:
        policy = self.policy(self._variables)
        return plan.pending(self._call("observe", observation.request(policy)).get("probes"), policy)

    def bundles(self) -> dict[str, str]:
        updates = self.policy(self._variables, only_role="gpu_firmware")["gpu_firmware_updates"]
        return {each["name"]: f"the firmware {each['name']} ({each['sha256'][:16]})" for each in updates}

    def reboot(self, seconds: int) -> None:
        arguments = {"msg": "Rebooting for a GPU upgrade", "reboot_timeout": seconds}
        try:
            result = internals.run_action(self, "ansible.builtin.reboot", arguments, self._variables)
        except AnsibleConnectionFailure as error:
            raise HostSilent(cause_of({"msg": str(error)})) from error
        if result.get("failed"):
            raise StepFailed(f"It did not come back from its reboot: {cause_of(result)}")

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        ledger, policy = of_this_run(), self.policy(task_vars, only_role="gpusec_upgrade", with_secrets=True)
        self._variables = task_vars
        self._request = {"run": ledger.id, **remote.request(policy, task_vars)}
        steps = Steps(ledger, policy, task_vars, self, self._task.check_mode)
        try:
            result: dict[str, Any] = getattr(steps, self._task.args["step"])()
        except (StepFailed, Unreadable, ValueError, OSError) as error:
            # Now, since the node's rescue waits until the rest of its batch is through.
            ledger.stop()
            return {"failed": True, "go": False, "msg": str(error)}
        return result
