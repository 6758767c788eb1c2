"""Look at each host, and then write a starting inventory."""

from __future__ import annotations

import json
from pathlib import Path

from ansible import context

from ..module_utils._areas.gpu_stack.state import ROLES
from ..module_utils._core.text import some
from ..plugin_utils._ansible import internals, last_words
from ..plugin_utils._ansible.action import cause_of
from ..plugin_utils._ansible.guard import GuardedAction
from ..plugin_utils._ansible.memory import Memory
from ..plugin_utils._ansible.role import Result, own_settings
from ..plugin_utils._areas.gpu_stack import policy as stack_policy
from ..plugin_utils._areas.gpusec_init import inventory, sighting
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._core.user_files import located
from ..plugin_utils._evidence import evidence
from ..plugin_utils._policy import roster
from ..plugin_utils._render import commands
from ..plugin_utils._render.groups import printable

SEEN = "what init saw"
NOT_OVERRIDDEN = (*roster.VARIABLES, inventory.CLUSTER_NETWORKS)


class ActionModule(GuardedAction):
    ROLE, READS_ROSTER = inventory.ROLE, True

    @property
    def _folder(self) -> Path:
        return located(self.values["gpusec_init_dir"])

    def _look(self) -> Result:
        policy, login = self.values, self.login()
        request = {
            "login": login.account,
            "tool_timeout": policy["gpusec_tool_timeout"],
            "accepted_platforms": policy["gpusec_accept_platforms"],
            "container_interfaces": policy["host_firewall_container_interfaces"],
            "stacks": {vendor: own_settings(role, policy) for vendor, role in ROLES.items()},
        }
        said = self._execute_module(module_args={"request": json.dumps(request)}, task_vars=self.variables)
        if said.get("failed"):
            return {"failed": True, "msg": cause_of(self.with_system_named(said))}
        try:
            probes = evidence.parse_probes(said.get("probes"))
        except ValueError as error:
            return {"failed": True, "msg": f"Its answer was refused: {error}."}
        if login.port and isinstance(probes.get("ssh_ports"), list):
            # A socket unit's port is not among sshd's settings.
            probes["ssh_ports"].append(login.port)
        given = [
            name for name in NOT_OVERRIDDEN if (roster.accounts(policy) if name in roster.VARIABLES else policy[name])
        ]
        self.memory.set(SEEN, {"login": login.account, "controller": login.address, "probes": probes, "given": given})
        return {}

    def _write(self) -> Result:
        play, hosts = internals.play_id(self), self.variables["ansible_play_hosts_all"]
        seen, silent, given = {}, {}, set()
        for host in hosts:
            if said := Memory(play, host).get(SEEN):
                seen[host] = sighting.vetted(said["login"], said["controller"], said["probes"])
                given.update(said["given"])
            else:
                silent[host] = "it gave no answer"
        if not seen:
            return {"failed": True, "msg": "No host answered, so nothing was written. The causes are above."}
        described = inventory.describe(seen, silent, self.variables["groups"], sorted(given), stack_policy.problems)
        texts = inventory.render(self._task.args["files"], described)
        if not self._task.check_mode:
            inventory.write(self._folder, texts)
        sources = [*self.variables.get("ansible_inventory_sources", ()), str(self._folder)]
        lines = [
            f"{'Would write' if self._task.check_mode else 'Wrote'} {self._folder}, from {len(seen)} of {len(hosts)} hosts:",
            *(f"  {file['dest']:<30}{file['about']}" for file in self._task.args["files"]),
            *(f"Not seen in full: {some(names, 3)}: {why}" for why, names in described["gaps"].items()),
            "Read them, and then make a dry run:",
            f"  $ ansible-playbook {commands.options_of_run(sources, context.CLIARGS)} gpusec.hardening.harden --check --diff",
        ]
        last_words.say(self._display, "\n".join(map(printable, lines)))
        return {"changed": True, "folder": str(self._folder)}

    def apply(self) -> Result:
        try:
            if self.step == "vet":
                inventory.refuse_taken(self._folder, (file["dest"] for file in self._task.args["files"]))
                return {}
            return self._write() if self.step == "write" else self._look()
        except Invalid as error:
            return {"failed": True, "msg": str(error)}
