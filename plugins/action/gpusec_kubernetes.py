"""Write the network policies for GPU namespaces, on the controller."""

from __future__ import annotations

from typing import Any

from ..module_utils._core.enforcement import Enforcement
from ..module_utils._core.host import Host, Unreadable
from ..plugin_utils._ansible.action import PolicyAction
from ..plugin_utils._areas.gpusec_kubernetes import network_policies
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._core.user_files import located


class ActionModule(PolicyAction):
    _requires_connection = False
    _VALID_ARGS: frozenset[str] = frozenset()

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        policy = self.policy(task_vars, only_role="gpusec_kubernetes")
        if not policy["gpusec_kubernetes_namespaces"] or not policy["gpusec_kubernetes_policy_kinds"]:
            raise Invalid("Name the GPU namespaces in gpusec_kubernetes_namespaces, and at least one kind of policy.")
        folder = located(policy["gpusec_kubernetes_policy_dir"])
        files = {str(folder / f"{kind}.yaml"): kind for kind in policy["gpusec_kubernetes_policy_kinds"]}
        run = Enforcement(Host(), bool(self._task.check_mode))
        try:
            for path, kind in files.items():
                run.write(path, network_policies.render(policy, kind))
        except (OSError, Unreadable) as error:
            raise Invalid(f"{folder} cannot be written: {error}. Fix gpusec_kubernetes_policy_dir.") from None
        self._display.display(f"Network policies: {', '.join(files)}")
        return {"changed": bool(run.changes), "files": list(files), **({"diff": run.diffs} if self._task.diff else {})}
