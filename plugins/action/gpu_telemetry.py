"""Set the collector up with the roster, which tells a known user from a stranger."""

from __future__ import annotations

from ..plugin_utils._ansible.role import Result, RoleAction, own_settings
from ..plugin_utils._areas.gpu_telemetry.policy import collector_settings


class ActionModule(RoleAction):
    ROLE, READS_ROSTER = "gpu_telemetry", True

    def apply(self) -> Result:
        return self.call({**own_settings(self.ROLE, self.values), "collector": collector_settings(self.values)})
