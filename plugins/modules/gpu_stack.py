#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_stack
short_description: (private) Install and lock a vendor's GPU packages at the pinned versions
description:
  - Derives the set, verifies and downloads all of it, and only then installs it. It never reboots.
  - In check mode it reads no repository.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.gate]
options:
  vendor: {description: Whose stack., type: str, required: true, choices: [nvidia, amd]}
  policy: {description: The policy that C(survey) returned., type: dict, required: true}
  vet: {description: Stop after the download., type: bool, default: false}
  reboot_follows: {description: Whether the caller will reboot the host., type: bool, default: false}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Use the role, which calls this module
  ansible.builtin.import_role:
    name: gpusec.hardening.nvidia_stack
"""

RETURN = r"""
manages: {description: "Whether a version is pinned, the host has such a GPU, and nothing else owns its driver.", returned: success, type: bool}
installed_version: {description: "The version before any change, or an empty string.", returned: success, type: str}
installed_variables: {description: The role's variables that name all that was installed., returned: success, type: dict}
wanted_version: {description: The pinned version., returned: success, type: str}
change_due: {description: Whether a package or a module was found wanting., returned: success, type: bool}
driver_version: {description: "What the loaded module will report, or an empty string.", returned: success, type: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.gpu_stack.enforce import apply
from ..module_utils._core.enforcement import GATE_ARGUMENTS, enforce_old

ARGUMENTS = {
    "vendor": {"type": "str", "required": True, "choices": ["nvidia", "amd"]},
    "policy": {"type": "dict", "required": True},
    "vet": {"type": "bool", "default": False},
    "reboot_follows": {"type": "bool", "default": False},
}


def main() -> None:
    enforce_old(AnsibleModule(argument_spec={**ARGUMENTS, **GATE_ARGUMENTS}, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
