"""Set the forwarder up, under the name that the inventory has for the host."""

from __future__ import annotations

import re

from ..plugin_utils._ansible.role import Result, RoleAction, own_settings


class ActionModule(RoleAction):
    ROLE = "log_shipping"

    def apply(self) -> Result:
        name = re.sub(r"[^A-Za-z0-9_.:-]", "_", self.variables["inventory_hostname"])
        return self.call(own_settings(self.ROLE, self.values), values={"name_in_events": name})
