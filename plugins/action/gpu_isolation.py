"""Tell the host which isolation settings come from the profile alone, since those give way to the site's own."""

from __future__ import annotations

from ..plugin_utils._ansible.role import Result, RoleAction, own_settings
from ..plugin_utils._policy import roster


class ActionModule(RoleAction):
    ROLE = "gpu_isolation"

    def apply(self) -> Result:
        more = {"defaulted": self.defaulted(), "groups": roster.group_names(self.values)}
        return self.call({**own_settings(self.ROLE, self.values), **more})
