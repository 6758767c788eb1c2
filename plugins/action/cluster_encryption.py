"""Pass each node's public key to the others. Ansible ends a task on every host before the next, which orders the steps."""

from __future__ import annotations

from typing import Any

from ..module_utils._core.enforcement import Refused
from ..module_utils._core.ports import includes
from ..plugin_utils._ansible import internals
from ..plugin_utils._ansible.guard import GuardedAction
from ..plugin_utils._ansible.memory import Memory
from ..plugin_utils._ansible.role import Result, own_settings
from ..plugin_utils._areas.cluster_encryption.cards import vetted

WORD = "word to the mesh"
OUTCOME = "outcome in the mesh"


class ActionModule(GuardedAction):
    ROLE = "cluster_encryption"

    def _of_others(self, name: str) -> dict[str, Any]:
        play, own = internals.play_id(self), self.variables["inventory_hostname"]
        found = {host: Memory(play, host).get(name) for host in self.variables["ansible_play_hosts_all"] if host != own}
        return {host: value for host, value in found.items() if value}

    def _announce(self, settings: dict[str, Any]) -> Result:
        if settings["remove"]:
            result = self.call({**settings, "stage": "leave"})
            word = {name: True for name in ("has_left", "is_leaving") if result.get("word", {}).get(name)}
        else:
            port = self.login().port if self.is_ssh else None
            if port and not includes(settings["clear_ports"], port):
                raise Refused(
                    f"Ansible connects to port {port}, which must stay outside the tunnel. Add it to {self.ROLE}_clear_ports."
                )
            result = self.call({**settings, "stage": "announce"})
            said = result.get("word") or {}
            word = said and {"card": vetted(said.get("card"), settings["networks"]), "is_on": bool(said.get("is_on"))}
        result.pop("word", None)
        self.memory.set(WORD, word)
        return result

    def _link(self, settings: dict[str, Any]) -> Result:
        result = self.apply_guarded("join the mesh", {**settings, "stage": "link", "said": self._of_others(WORD)})
        was_on = self.memory.get(WORD).get("is_on", True)
        # The others may have linked to it before the guard undid its start.
        self.memory.set(OUTCOME, "undone" if result.get("failed") and not was_on else result.get("is_on") and "on")
        return result

    def _settle(self, settings: dict[str, Any]) -> Result:
        # A host of an earlier batch has not heard of this one.
        outcomes, batch = self._of_others(OUTCOME), set(self.variables["ansible_play_batch"])
        said = {host: {"has_left": True} for host, outcome in outcomes.items() if outcome == "undone"}
        expected = [host for host, outcome in outcomes.items() if outcome == "on" and host in batch]
        return self.call({**settings, "stage": "settle", "said": said, "expected": expected})

    def apply(self) -> Result:
        settings, name = own_settings(self.ROLE, self.values), self.variables["inventory_hostname"]
        settings.update(name=name, members=[each for each in settings.pop("hosts") if each != name])
        if self.step == "announce":
            settings["only_links"] = bool(self.given.get("only_links"))
            try:
                return self._announce(settings)
            except Refused as error:
                return {"failed": True, "msg": str(error)}
        word = self.memory.get(WORD)
        if not word or word.get("has_left"):
            return {}
        settings["is_leaving"] = word.get("is_leaving", False)
        if self.step == "link":
            return self._link(settings)
        is_awaited = self.memory.get(OUTCOME) == "on" and "card" in word
        return self._settle(settings) if is_awaited and not self._task.check_mode else {}
