"""Give the host its certificate and the site's CA, or renew them."""

from __future__ import annotations

from ..module_utils._core.tls.names import canonical
from ..plugin_utils._ansible import host_keys
from ..plugin_utils._ansible.role import Result, RoleAction, joined
from ..plugin_utils._core import certificates
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._policy import roles
from ..plugin_utils._policy.limits import is_host_name


class ActionModule(RoleAction):
    ROLE = roles.FLEET_ROLE

    def _names(self) -> list[str]:
        known_as = (
            self.variables["inventory_hostname"],
            self._templar.template(self.variables.get("ansible_host", "")),
        )
        names = self.values["gpusec_tls_names"] or [str(name) for name in known_as if is_host_name(str(name))]
        if not names:
            raise Invalid("The host's name in the inventory is no DNS name or address. Set gpusec_tls_names for it.")
        return list(dict.fromkeys(map(canonical, names)))

    def apply(self) -> Result:
        ca_file = self.values["gpusec_tls_ca_file"]
        if not ca_file:
            return {}
        names = self._names()
        # Each role that needs a certificate asks for it, so that it works alone.
        if self.memory.get("certificate") == [ca_file, *names]:
            return {}
        wanted = {"authorities": certificates.authorities(ca_file, "gpusec_tls_ca_file"), "names": names}
        sign = certificates.signer(self.with_secrets)
        if sign:
            host_keys.require_checked(self._connection, self.variables, "a certificate")
        result = self.call({**wanted, "can_sign": bool(sign), "certificate": ""})
        if sign and "signing_request" in result:
            try:
                signed = sign(str(result["signing_request"]), names)
            except Invalid as error:
                return {"failed": True, "msg": str(error)}
            result = joined(result, self.call({**wanted, "can_sign": False, "certificate": signed}))
        if not result.get("failed"):
            self.memory.set("certificate", [ca_file, *names])
        return result
