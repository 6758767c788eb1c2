"""One step of `upgrade`, or of a rolling `harden`, for one node."""

from __future__ import annotations

import json
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._areas.gpusec_upgrade import booting
from ..module_utils._core.host import Unreadable
from ..plugin_utils._ansible import internals, remote
from ..plugin_utils._ansible.action import cause_of
from ..plugin_utils._ansible.role import Result, RoleAction
from ..plugin_utils._areas.gpusec_upgrade import plan
from ..plugin_utils._areas.gpusec_upgrade.hardening import Hardening
from ..plugin_utils._areas.gpusec_upgrade.ledger import of_this_run
from ..plugin_utils._areas.gpusec_upgrade.steps import Steps
from ..plugin_utils._core.errors import HostSilent, StepFailed
from ..plugin_utils._evidence import observation
from ..plugin_utils._render.groups import printable


class ActionModule(RoleAction):
    # A node must be given up or given back whatever state it is in.
    ROLE, NEEDS_FIT_HOST = "gpusec_upgrade", False
    SHARED_FILES = ({"src": "grub-default.cfg.j2", "dest": booting.DEFAULT},)

    def ask(self, verb: str, **more: Any) -> dict[str, Any]:
        ledger = of_this_run()
        asked = {"run": ledger.id, "playbook": ledger.playbook, "verb": verb, **more}
        request = {**remote.request(self.with_secrets, self.variables), **asked}
        return dict(json.loads(remote.answer(lambda: self.send(request))["answer"]))

    def outcomes(self, role: str) -> plan.Outcomes:
        return list(self.memory.get(f"outcomes of {role}", {}).values())

    def failures(self) -> list[str]:
        return [
            f"{each['step']}: {each['reason']}" for each in self.memory.get("notes", ()) if each["kind"] == "failed"
        ]

    def pending(self) -> dict[str, str]:
        policy = self.policy(self.variables)
        said = remote.call(self, "observe", observation.request(policy), self.variables)
        return plan.pending(said.get("probes"), policy)

    def bundles(self) -> dict[str, str]:
        updates = self.policy(self.variables, only_role="gpu_firmware")["gpu_firmware_updates"]
        return {each["name"]: f"the firmware {each['name']} ({each['sha256'][:16]})" for each in updates}

    def reboot(self, seconds: int) -> None:
        arguments = {"msg": "Rebooting for a GPU upgrade", "reboot_timeout": seconds}
        try:
            result = internals.run_action(self, "ansible.builtin.reboot", arguments, self.variables)
        except AnsibleConnectionFailure as error:
            raise HostSilent(cause_of({"msg": str(error)})) from error
        if result.get("failed"):
            raise StepFailed(f"It did not come back from its reboot: {cause_of(result)}")

    def say(self, text: str) -> None:
        self._display.display(printable(text))

    def apply(self) -> Result:
        ledger = of_this_run()
        is_upgrade = ledger.playbook == "upgrade"
        if not is_upgrade:
            # Each play has a memory of its own, and the last one writes the report.
            ledger.update(self.variables["inventory_hostname"], notes=self.memory.get("notes", []))
            self.memory.set("is_undrained", self.step == "survey")
        elif self.step == "survey":
            self.memory.set("is_upgrading", True)
            # The plan forgets deferred steps for all roles at once.
            self.memory.set("deferring", [])
        steps = (Steps if is_upgrade else Hardening)(
            ledger, self.with_secrets, self.variables, self, self._task.check_mode
        )
        try:
            result: Result = getattr(steps, self.step)(**self.given)
        except (StepFailed, Unreadable, ValueError, OSError) as error:
            # Now, since the node's rescue waits until the rest of its batch is through.
            ledger.stop()
            return {"failed": True, "go": False, "msg": str(error)}
        return result
