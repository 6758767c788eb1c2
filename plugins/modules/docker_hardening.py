#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: docker_hardening
short_description: (private) Merge settings into Docker's daemon.json
description: Restarts dockerd where the host is idle, and restores the old file if it does not come back.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.gate]
options:
  restrict_icc: {description: See C(docker_hardening_restrict_icc)., type: bool, required: true}
  disable_userland_proxy: {description: See C(docker_hardening_disable_userland_proxy)., type: bool, required: true}
  info_logging: {description: See C(docker_hardening_info_logging)., type: bool, required: true}
  live_restore: {description: See C(docker_hardening_live_restore)., type: bool, required: true}
  close_tcp: {description: See C(docker_hardening_close_tcp)., type: bool, required: true}
  cdi: {description: See C(docker_hardening_cdi)., type: bool, required: true}
  no_new_privileges: {description: See C(docker_hardening_no_new_privileges)., type: bool, required: true}
  userns_remap: {description: See C(docker_hardening_userns_remap)., type: bool, required: true}
  nvidia_toolkit: {description: See C(docker_hardening_nvidia_toolkit)., type: bool, required: true}
  accept_breakage: {description: See C(docker_hardening_accept_breakage)., type: list, elements: str, required: true}
  authorization_plugins: {description: See C(docker_hardening_authorization_plugins)., type: list, elements: str, required: true}
  default_ulimits: {description: See C(docker_hardening_default_ulimits)., type: list, elements: dict, required: true}
  log_driver: {description: See C(docker_hardening_log_driver)., type: str, required: true}
  log_opts: {description: See C(docker_hardening_log_options)., type: dict, required: true}
  remote_api: {description: The remote API's C(address) and its C(clients)' CA. Empty if it is off., type: dict, required: true}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Use the role, which calls this module
  ansible.builtin.import_role:
    name: gpusec.hardening.docker_hardening
"""

RETURN = r"""
changes:
  description: Each change that was made, or in check mode would be.
  returned: always
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.docker_hardening.enforce import apply
from ..module_utils._core.enforcement import GATE_ARGUMENTS, enforce_old

ARGUMENTS = {
    "restrict_icc": {"type": "bool", "required": True},
    "disable_userland_proxy": {"type": "bool", "required": True},
    "info_logging": {"type": "bool", "required": True},
    "live_restore": {"type": "bool", "required": True},
    "close_tcp": {"type": "bool", "required": True},
    "cdi": {"type": "bool", "required": True},
    "no_new_privileges": {"type": "bool", "required": True},
    "userns_remap": {"type": "bool", "required": True},
    "nvidia_toolkit": {"type": "bool", "required": True},
    "accept_breakage": {"type": "list", "elements": "str", "required": True},
    "authorization_plugins": {"type": "list", "elements": "str", "required": True},
    "default_ulimits": {"type": "list", "elements": "dict", "required": True},
    "log_driver": {"type": "str", "required": True},
    "log_opts": {"type": "dict", "required": True, "no_log": True},
    "remote_api": {"type": "dict", "required": True},
}


def main() -> None:
    enforce_old(AnsibleModule(argument_spec={**ARGUMENTS, **GATE_ARGUMENTS}, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
