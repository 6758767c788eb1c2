"""Run the module, unless that would hand a log driver's credential to a host that is not known to be the right one."""

from __future__ import annotations

import json
import re

from ..plugin_utils._ansible import host_keys
from ..plugin_utils._ansible.role import Result, RoleAction, own_settings

# By an option's name, or as the account in an address.
CREDENTIAL = re.compile(r"(?i)token|passw|secret|key|auth|://[^/\s]*@")


class ActionModule(RoleAction):
    ROLE = "docker_hardening"

    def apply(self) -> Result:
        given = self.with_secrets["docker_hardening_log_options"]
        if CREDENTIAL.search(str(given)):
            host_keys.require_checked(
                self._connection, self.variables, "the credential in docker_hardening_log_options"
            )
        # dockerd takes only strings here.
        options = {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}
        secrets = [options[name] for name, value in given.items() if not isinstance(value, bool)]
        return self.call({**own_settings(self.ROLE, self.values), "log_options": options}, masked=secrets)
