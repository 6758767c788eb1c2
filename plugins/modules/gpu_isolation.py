#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_isolation
short_description: (private) Put GPU isolation settings in force
description: Makes the devices' group and writes the role's files. Then, on an idle host, it sets device access and GPU modes.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.gate, gpusec.hardening.common.files]
options:
  restrict_devices: {description: See C(gpu_isolation_restrict_devices)., type: bool, required: true}
  device_group: {description: See C(gpu_isolation_device_group)., type: str, required: true}
  device_users: {description: See C(gpu_isolation_device_users)., type: list, elements: str, required: true}
  remap_account: {description: See C(gpu_isolation_remap_account)., type: str, required: true}
  ecc: {description: See C(gpu_isolation_ecc)., type: str, required: true}
  mig: {description: See C(gpu_isolation_mig)., type: str, required: true}
  compute_mode: {description: See C(gpu_isolation_compute_mode)., type: str, required: true}
  amd_process_isolation: {description: See C(gpu_isolation_amd_process_isolation)., type: bool, required: true}
  defaulted: {description: The settings that the site has not set. The action plugin fills it in., type: list, elements: str, default: []}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Use the role, which calls this module
  ansible.builtin.import_role:
    name: gpusec.hardening.gpu_isolation
"""

RETURN = r"""
changes:
  description: Each change that was made, or in check mode would be.
  returned: always
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.gpu_isolation.enforce import apply
from ..module_utils._core.enforcement import GATE_ARGUMENTS, enforce_old
from ..module_utils._core.listed_files import FILES_ARGUMENT

ARGUMENTS = {
    "restrict_devices": {"type": "bool", "required": True},
    "device_group": {"type": "str", "required": True},
    "device_users": {"type": "list", "elements": "str", "required": True},
    "remap_account": {"type": "str", "required": True},
    "ecc": {"type": "str", "required": True},
    "mig": {"type": "str", "required": True},
    "compute_mode": {"type": "str", "required": True},
    "amd_process_isolation": {"type": "bool", "required": True},
    "defaulted": {"type": "list", "elements": "str", "default": []},
}


def main() -> None:
    arguments = {**ARGUMENTS, **FILES_ARGUMENT, **GATE_ARGUMENTS}
    enforce_old(AnsibleModule(argument_spec=arguments, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
