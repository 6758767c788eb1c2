"""Validate the whole policy on the controller."""

from __future__ import annotations

import contextlib
import fcntl
import json
from collections.abc import Iterator
from typing import Any

from ansible.errors import AnsibleError

from ..plugin_utils._ansible import internals
from ..plugin_utils._ansible.action import PolicyAction
from ..plugin_utils._areas.gpusec import awx_project
from ..plugin_utils._areas.gpusec.policy import OWN_PREFIX, no_such_check, own_ids
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._core.user_files import located
from ..plugin_utils._policy import inputs, roster, waivers

# A play's own keywords read these, before any host's variables.
PLAY_VARIABLES = {
    "gpusec_hosts": ("run on every host", "PATTERN"),
    "gpusec_upgrade_batch": ("upgrade one host at a time", "NUMBER"),
}


class ActionModule(PolicyAction):
    _requires_connection = False
    _VALID_ARGS = frozenset(("report", "inputs"))

    def _site_checks_of_the_fleet(self, task_vars: dict[str, Any]) -> list[str]:
        """The first fork to need them looks at every host, and the others read what it found."""
        with open(internals.shared_by_forks(f"gpusec-ids-{internals.play_id(self)}"), "a+", encoding="utf-8") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            if known := file.read():
                return list(json.loads(known))
            ids: set[str] = set()
            for host in task_vars["groups"]["all"]:
                with contextlib.suppress(AnsibleError, Invalid):
                    variables = internals.variables_of(self, task_vars, host)
                    templar = self._templar.copy_with_new_env(available_variables=variables)
                    ids |= own_ids(templar.template(variables.get("gpusec_site_checks")))
            json.dump(sorted(ids), file)
            return sorted(ids)

    def _idle_waivers(self, task_vars: dict[str, Any], policy: dict[str, Any]) -> Iterator[str]:
        own, waived = own_ids(policy.get("gpusec_site_checks")), policy.get("gpusec_waivers", ())
        lacking = {each["check"] for each in waived if each["check"].startswith(OWN_PREFIX)} - own
        # A slice of an AWX job cannot see the other slices' variables, and such a waiver hides nothing.
        if lacking and "gpusec_site_checks" in policy and not awx_project.is_in_some_slice("all"):
            known = {*own, *self._site_checks_of_the_fleet(task_vars)}
            hints = known or ["a check of gpusec_site_checks"]
            yield from (no_such_check("gpusec_waivers", name, hints) for name in sorted(lacking - known))

    def _misplaced(self, task_vars: dict[str, Any]) -> Iterator[str]:
        for name, (effect, example) in PLAY_VARIABLES.items():
            # hostvars has the inventory's variables and the extra ones, but not those of import_playbook, which do work.
            in_inventory = name in task_vars and name in task_vars["hostvars"][task_vars["inventory_hostname"]]
            if in_inventory and name not in internals.extra_vars(self._loader):
                yield (
                    f"{name} is set in the inventory, where Ansible ignores it and would {effect}. "
                    f"Remove it there, and pass it with -e {name}={example}."
                )

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        def more(policy: dict[str, Any]) -> Iterator[str]:
            yield from self._misplaced(task_vars)
            yield from self._idle_waivers(task_vars, policy)
            if self._task.args.get("report") and (key := policy.get("gpusec_bundle_signing_key")):
                yield from [f"gpusec_bundle_signing_key {located(key)} is not on the controller."] * (
                    not located(key).exists()
                )
            if self._task.args.get("inputs"):
                yield from inputs.problems(policy, task_vars)

        policy = self.resolved(task_vars, more=more).values
        for warning in waivers.unmatched(policy, awx_project.groups_of_all_slices(task_vars["groups"])):
            self._display.warning(warning)
        if self._task.args.get("report"):
            self.join_run(policy)
        # Ansible would keep a copy of these for every host.
        large = (*roster.VARIABLES, "gpusec_site_checks")
        return {"policy": {name: value for name, value in policy.items() if name not in large}}
