"""Set AIDE and Suricata up. A feed's entries are read and sent only for a host that lacks them."""

from __future__ import annotations

from ..plugin_utils._ansible.role import Result, RoleAction, joined, own_settings
from ..plugin_utils._areas.intrusion_detection import feeds
from ..plugin_utils._core.errors import Invalid


class ActionModule(RoleAction):
    ROLE = "intrusion_detection"

    def _call(self, with_entries: bool) -> Result:
        settings = own_settings(self.ROLE, self.values)
        try:
            settings["feeds"] = [feeds.read(feed, with_entries) for feed in settings["feeds"] if settings["suricata"]]
        except Invalid as error:
            # The module fails with this, once it has seen to AIDE.
            settings["refusal"] = " ".join(error.problems)
        return self.call(settings)

    def apply(self) -> Result:
        result = self._call(with_entries=False)
        return joined(result, self._call(with_entries=True)) if result.get("lacks_feeds") else result
