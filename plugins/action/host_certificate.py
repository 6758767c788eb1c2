"""Give the host its certificate and the site's CA, or renew them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils.tls.handshake import canonical
from ..plugin_utils import certificates, host_keys
from ..plugin_utils.action import PolicyAction
from ..plugin_utils.policy import roles
from ..plugin_utils.policy.tls import is_host_name
from ..plugin_utils.policy.values import Invalid


class ActionModule(PolicyAction):
    def _names(self, policy: dict[str, Any], task_vars: dict[str, Any]) -> list[str]:
        known_as = (task_vars["inventory_hostname"], self._templar.template(task_vars.get("ansible_host", "")))
        names = policy["gpusec_tls_names"] or [str(name) for name in known_as if is_host_name(str(name))]
        if not names:
            raise Invalid("The host's name in the inventory is no DNS name or address. Set gpusec_tls_names for it.")
        return list(dict.fromkeys(map(canonical, names)))

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        policy = self.policy(task_vars, only_role=roles.FLEET_ROLE, with_secrets=True)
        if not policy["gpusec_tls_ca_file"]:
            return {}
        wanted = {
            "authorities": certificates.authorities(policy["gpusec_tls_ca_file"], "gpusec_tls_ca_file"),
            "names": self._names(policy, task_vars),
        }
        # Each role that needs a certificate asks for it, so that it works alone.
        settled = [self._task.get_play()._uuid, policy["gpusec_tls_ca_file"], *wanted["names"]]
        earlier = task_vars.get("__gpusec_certificate")
        if isinstance(earlier, Mapping) and earlier.get("settled") == settled:
            return {"settled": settled}

        sign = certificates.signer(policy)
        if sign:
            host_keys.require_checked(self._connection, task_vars, "a certificate")
        result: dict[str, Any] = self._execute_module(
            module_args={**wanted, "can_sign": bool(sign)}, task_vars=task_vars
        )
        if sign and "signing_request" in result:
            try:
                signed = sign(str(result["signing_request"]), list(wanted["names"]))
            except Invalid as error:
                note = {"kind": "failed", "step": "sign the host's certificate", "reason": str(error)}
                return {"failed": True, "msg": str(error), "gpusec_notes": [note]}
            result = self._execute_module(module_args={**wanted, "certificate": signed}, task_vars=task_vars)
        result.pop("invocation", None)
        return result if result.get("failed") or result.get("unreachable") else {**result, "settled": settled}
