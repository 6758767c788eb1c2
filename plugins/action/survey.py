"""The first contact of `harden`."""

from __future__ import annotations

from ..plugin_utils._ansible.action import cause_of
from ..plugin_utils._ansible.role import Result, RoleAction


class ActionModule(RoleAction):
    ROLE = "gpusec"

    def apply(self) -> Result:
        seen = self.call({})
        if seen.get("failed"):
            return {"failed": True, "msg": cause_of(seen)}
        self.memory.set("deferring", seen["deferring"])
        return {}
