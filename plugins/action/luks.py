"""Call the module until it is done, storing what it has for escrow between the calls."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from ansible.errors import AnsibleError

from ..plugin_utils._ansible import host_keys
from ..plugin_utils._ansible.action import PolicyAction, gate
from ..plugin_utils._areas.luks import escrow
from ..plugin_utils._areas.luks import policy as volumes
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._policy.values import convert, nearest

# The others stand in for an unattended boot, which has neither.
WITH_SECRETS = ("apply", "rotate")
# They also look at volumes that the policy does not list, such as the root disk.
ON_EVERY_HOST = ("vet", "vet_flash", "before_flash", "before_reboot")
# No operation needs more than four for a volume.
MOST_PARCELS = 8


class ActionModule(PolicyAction):
    _VALID_ARGS = frozenset(("operation", "measurements_may_change"))

    @contextlib.contextmanager
    def _pipelined(self) -> Iterator[None]:
        """Otherwise Ansible writes a module's arguments to a file on the host."""
        try:
            before = self._connection.get_option("pipelining")
        except (KeyError, AnsibleError):
            self._display.warning("This connection has no pipelining, so a passphrase or PIN passes through a file.")
            yield
            return
        self._connection.set_option("pipelining", True)
        try:
            yield
        finally:
            self._connection.set_option("pipelining", before)

    def _chosen(self, policy: dict[str, Any], operation: str) -> list[dict[str, Any]]:
        listed = volumes.for_host(policy)
        names = [each["name"] for each in listed]
        wanted = policy["luks_rotate_volumes"] if operation == "rotate" and names else []
        strange = [
            f"luks_rotate_volumes names {name}, which this host lacks. Did you mean {nearest(name, names)}?"
            for name in wanted
            if name not in names
        ]
        if strange and len(strange) == len(wanted):
            raise Invalid(*strange)
        for warning in strange:
            self._display.warning(warning)
        return [each for each in listed if not wanted or each["name"] in wanted]

    def _request(self, policy: dict[str, Any], operation: str) -> dict[str, Any]:
        name = "measurements_may_change"
        may_change = convert(name, self._task.args.get(name, False), {"type": "bool"})
        return volumes.request_for(policy, self._chosen(policy, operation), may_change)

    def _call(self, request: dict[str, Any], policy: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        arguments = {
            "operation": self._task.args["operation"],
            "request": json.dumps(request),
            **gate(policy),
        }
        has_secrets = request["pin"] or any(each.get("passphrase") for each in request["volumes"])
        if has_secrets:
            host_keys.require_checked(self._connection, task_vars, "a passphrase or a PIN")
        with self._pipelined() if has_secrets else contextlib.nullcontext():
            return dict(self._execute_module(module_args=arguments, task_vars=task_vars))

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        operation = self._task.args["operation"]
        policy = self.policy(task_vars, only_role="luks", with_secrets=operation in WITH_SECRETS)
        request = self._request(policy, operation)
        total: dict[str, Any] = {"changes": [], "gpusec_notes": [], "diff": [], "outcomes": {}}
        if not request["volumes"] and operation not in ON_EVERY_HOST:
            return total
        # What after_reboot will have to store is asked for before the reboot.
        will_store = operation in ("apply", "rotate", "vet_flash", "before_flash") or request["measurements_may_change"]
        is_lasting = not all(each["is_random"] for each in request["volumes"])
        folder = escrow.destination(policy, task_vars) if will_store and is_lasting else None
        while True:
            result = self._call(request, policy, task_vars)
            for key in ("changes", "gpusec_notes", "diff"):
                total[key] += [each for each in result.get(key) or () if each not in total[key]]
            total["outcomes"].update(result.get("outcomes") or {})
            try:
                for parcel in result.pop("parcels", None) or ():
                    folder = folder or escrow.destination(policy, task_vars)
                    if len(request["stored"]) >= MOST_PARCELS * len(request["volumes"]):
                        raise ValueError("the host sends more than it has reason to")
                    escrow.store(folder, task_vars["inventory_hostname"], parcel, policy)
                    request["stored"].append(parcel["header_id"])
            except (OSError, ValueError, KeyError) as error:
                message = f"Escrow in {folder} failed: {error}. No recovery key was removed; mend that and run again."
                total["gpusec_notes"].append({"kind": "failed", "step": "escrow", "reason": message})
                result.update(failed=True, msg=message)
            if result.get("failed") or result.pop("is_done", True):
                return {**result, **total, "changed": bool(total["changes"])}
            request["is_first"] = False
