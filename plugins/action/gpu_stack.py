"""The task of nvidia_stack and of rocm_stack."""

from __future__ import annotations

from typing import Any

from ..module_utils._areas.gpu_stack import rocm
from ..module_utils._areas.gpu_stack.state import ROLES
from ..module_utils._core.host import Unreadable
from ..plugin_utils._ansible import internals
from ..plugin_utils._ansible.role import Result, RoleAction, own_settings
from ..plugin_utils._areas.gpusec_upgrade.memory import Memory, folder_of
from ..plugin_utils._core.errors import Invalid


class ActionModule(RoleAction):
    def act(self, task_vars: dict[str, Any]) -> Result:
        self.ROLE = ROLES[self.given["vendor"]]
        return super().act(task_vars)

    def _unverified(self) -> dict[str, Any]:
        """What `upgrade` gave any host and did not see work. The host adds its own, which another controller may have tried."""
        policy, host = self.policy(self.variables, "gpusec_upgrade"), self.variables["inventory_hostname"]
        is_given = "gpusec_upgrade_dismiss" in internals.extra_vars(self._loader)
        dismissed = policy["gpusec_upgrade_dismiss"] if is_given else []
        memory = Memory(folder_of(policy["gpusec_upgrade_state_dir"]))
        try:
            for name in () if self._task.check_mode else dismissed:
                memory.forget_unverified(name)
            found = [each for each in memory.unverified() if each.host not in dismissed]
        except (Unreadable, OSError) as error:
            raise Invalid(f"{error}. See gpusec_upgrade_state_dir.") from error
        return {"host": host, "is_dismissed": host in dismissed, "fleet": found}

    def apply(self) -> Result:
        settings, is_vetting = own_settings(self.ROLE, self.values), self.step == "vet"
        if not (settings["version"] or settings.get("toolkit_version")):
            return {"manages": False}
        if self.ROLE == "rocm_stack":
            # So that `upgrade` remembers a failed driver also where ROCm implies it.
            settings["driver_version"] = rocm.driver_release(settings)
        # To run `upgrade` is to try a version again, with a canary.
        is_upgrading = is_vetting or self.memory.get("is_upgrading")
        if is_upgrading and not is_vetting and settings.get("kernel") == "":
            # The one that was vetted, and that the canary stands for, whatever has been published since.
            settings["kernel"] = self.memory.get("vetted kernel", "")
        unverified = None if is_upgrading else self._unverified()
        result = self.call({**settings, **self.given, "vet": is_vetting, "unverified": unverified})
        pins = {f"{self.ROLE}_{name}": settings[name] for name in settings if name.endswith(("version", "modules"))}
        if is_vetting and result.get("kernel"):
            self.memory.set("vetted kernel", result["kernel"])
            pins["nvidia_stack_kernel"] = result["kernel"]
        return {**result, "pins": pins}
