"""Run the module, unless that would hand a log driver's credential to a host that is not known to be the right one."""

from __future__ import annotations

import re
from typing import Any

from ..plugin_utils._ansible import host_keys, internals
from ..plugin_utils._ansible.action import PolicyAction

# By an option's name, or as the account in an address.
CREDENTIAL = re.compile(r"(?i)token|passw|secret|key|auth|://[^/\s]*@")


class ActionModule(PolicyAction):
    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        if CREDENTIAL.search(str(self._task.args.get("log_opts"))):
            host_keys.require_checked(self._connection, task_vars, "the credential in docker_hardening_log_options")
        try:
            return dict(self._execute_module(task_vars=task_vars))
        finally:
            internals.remove_remote_folder(self)
