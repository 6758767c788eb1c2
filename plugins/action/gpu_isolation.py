"""Tell the host which isolation settings come from the profile alone, since those give way to the site's own."""

from __future__ import annotations

from ..plugin_utils._ansible.role import Result, RoleAction, own_settings
from ..plugin_utils._policy import roles


class ActionModule(RoleAction):
    ROLE = "gpu_isolation"

    def apply(self) -> Result:
        defaults = roles.defaults(self.ROLE)
        unset = {name: value for name, value in defaults.items() if self.variables.get(name, value) == value}
        return self.call({**own_settings(self.ROLE, self.values), "defaulted": list(own_settings(self.ROLE, unset))})
