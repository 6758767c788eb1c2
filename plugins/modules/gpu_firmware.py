#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_firmware
short_description: (private) Vet or apply the firmware updates of the policy
description:
  - Its action plugin verifies the bundles and talks to the BMC. This half keeps the gate and the record, and runs fwupd.
  - A task gives at most one of O(vet), O(confirm) and O(flash). The action plugin fills the rest in.
  - With none of them, it follows a flash that is running, records what is active, and flashes nothing.
extends_documentation_fragment:
  - gpusec.hardening.common.internal
  - gpusec.hardening.common.gate
  - gpusec.hardening.common.guarded
options:
  vet: {description: "Verify and plan, and change nothing.", type: bool}
  confirm: {description: "Record what has become active, fail if a version went back, and flash nothing.", type: bool}
  flash: {description: "Flash what is due, if the host is idle.", type: bool}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Use the role, which calls this module
  ansible.builtin.import_role:
    name: gpusec.hardening.gpu_firmware
"""

RETURN = r"""
change_due:
  description: Whether a flash is still to be done. With O(vet), also whether one is staged and no reboot has followed.
  returned: always
  type: bool
flashed: {description: Whether firmware was written., returned: always, type: bool}
awaits_power_cycle: {description: Whether firmware is staged and not yet active., returned: always, type: bool}
staged: {description: The updates that are written and do not run yet., returned: always, type: list, elements: str}
"""

import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.gpu_firmware.enforce import take
from ..module_utils._core.enforcement import GATE_ARGUMENTS, enforce_old


def main() -> None:
    arguments: dict[str, Any] = {
        "request": {"type": "str", "required": True},
        "vet": {"type": "bool"},
        "confirm": {"type": "bool"},
        "flash": {"type": "bool"},
    }
    module = AnsibleModule(argument_spec={**arguments, **GATE_ARGUMENTS}, supports_check_mode=True)
    enforce_old(module, lambda run, params: take(run, json.loads(params["request"])))


if __name__ == "__main__":
    main()
