"""Call the module until it is done, storing what it has for escrow between the calls."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ansible.errors import AnsibleError

from ..plugin_utils._ansible import host_keys, internals, last_words
from ..plugin_utils._ansible.role import Result, RoleAction, joined
from ..plugin_utils._areas.luks import escrow, policy
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._policy.values import convert, nearest

# The others stand in for an unattended boot, which has neither.
WITH_SECRETS = ("apply", "rotate")
# They also look at volumes that the policy does not list, such as the root disk.
ON_EVERY_HOST = ("vet", "vet_flash", "before_flash", "before_reboot")
# No step needs more than four for a volume.
MOST_PARCELS = 8
MOST_ROOT_DISKS = 8
NOT_PIPELINED = (
    "The host does not get a passphrase or a PIN, because Ansible would write it to a file there. Use a connection with "
    "pipelining, with sudo in place of su and with ANSIBLE_KEEP_REMOTE_FILES off. Or use `key_file` and `pin_file`."
)


class ActionModule(RoleAction):
    ROLE = "luks"

    @contextlib.contextmanager
    def _fit_for_secrets(self) -> Iterator[None]:
        host_keys.require_checked(self._connection, self.variables, "a passphrase or a PIN")
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(KeyError, AnsibleError):
                stack.callback(self._connection.set_option, "pipelining", self._connection.get_option("pipelining"))
                self._connection.set_option("pipelining", True)
            if not internals.is_pipelined(self):
                raise Invalid(NOT_PIPELINED)
            yield

    def _chosen(self, values: dict[str, Any]) -> list[dict[str, Any]]:
        listed = policy.for_host(values) + policy.root_for_host(values)
        names = [each["name"] for each in listed]
        wanted = values["luks_rotate_volumes"] if self.step == "rotate" and names else []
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

    def _call_until_done(self, request: dict[str, Any], chosen: list[dict[str, Any]]) -> Result:
        # What after_reboot will have to store is asked for before the reboot.
        will_store = self.step in (*WITH_SECRETS, "vet_flash", "before_flash") or request["measurements_may_change"]
        is_lasting = not all(each["is_random"] for each in chosen)
        most = MOST_PARCELS * (len(request["volumes"]) + MOST_ROOT_DISKS * bool(request["root"]))
        folder = escrow.destination(self.values, self.variables) if will_store and is_lasting else None
        total: Result = {"outcomes": {}}
        while True:
            result = self.call(request)
            total = {**joined(total, result), "outcomes": {**total["outcomes"], **result.get("outcomes", {})}}
            try:
                for parcel in total.pop("parcels", ()):
                    folder = folder or escrow.destination(self.values, self.variables)
                    if len(request["stored"]) >= most:
                        raise ValueError("the host sends more than it has reason to")
                    escrow.store(folder, self.variables["inventory_hostname"], parcel, self.values)
                    request["stored"].append(parcel["header_id"])
            except (OSError, ValueError, KeyError) as error:
                message = f"Escrow in {folder} failed: {error}. No recovery key was removed; fix that and run again."
                total.update(failed=True, msg=message)
            if total.pop("is_done", True) or total.get("failed"):
                return total
            request["is_first"] = False

    def apply(self) -> Result:
        result = self._take_step()
        if self.step == "rotate" and not result.get("failed"):
            lines = [f"{name}: {outcome}" for name, outcome in result["outcomes"].items()]
            last_words.say_of_host(self.variables["inventory_hostname"], lines or ["No key was rotated."])
        return result

    def _take_step(self) -> Result:
        # A full disk must not hold up a reboot's proof, or the end of a rotation.
        self.NEEDS_FIT_HOST = self.step == "apply"
        values, name = self.with_secrets if self.step in WITH_SECRETS else self.values, "measurements_may_change"
        may_change = convert(name, self.given.get(name, False), {"type": "bool"})
        chosen = self._chosen(values)
        request = {"step": self.step, **policy.request_for(values, chosen, may_change)}
        if not chosen and self.step not in ON_EVERY_HOST:
            return {"outcomes": {}}
        has_secrets = request["pin"] or any(each.get("passphrase") for each in chosen)
        with self._fit_for_secrets() if has_secrets else contextlib.nullcontext():
            return self._call_until_done(request, chosen)
