#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: luks
short_description: (private) Make, unlock and rotate encrypted volumes
description: Takes the volumes as far as it can without the controller. Its action plugin stores the escrow, and calls again.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.gate]
options:
  operation:
    description: What to do.
    type: str
    required: true
    choices: [apply, rotate, vet, vet_flash, before_flash, before_reboot, after_reboot]
  measurements_may_change:
    description: For V(before_reboot), whether firmware was flashed.
    type: bool
  request:
    description: The policy as JSON. The action plugin fills it in.
    type: str
    required: true
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Use the role, which calls this module
  ansible.builtin.import_role:
    name: gpusec.hardening.luks
"""

RETURN = r"""
changes:
  description: Each change that was made, or in check mode would be.
  returned: always
  type: list
  elements: str
outcomes:
  description: For each volume, what a rotation did.
  returned: always
  type: dict
"""

import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.luks import enforce as harden
from ..module_utils._areas.luks import reboots, rotation
from ..module_utils._areas.luks.tools import locked
from ..module_utils._core.enforcement import GATE_ARGUMENTS, Enforcement, enforce_old

OPERATIONS = {
    "apply": harden.apply,
    "rotate": rotation.rotate,
    "vet": reboots.vet,
    "vet_flash": reboots.vet_flash,
    "before_flash": reboots.before_flash,
    "before_reboot": reboots.before_reboot,
    "after_reboot": reboots.after_reboot,
}
ARGUMENTS = {
    "operation": {"type": "str", "required": True, "choices": list(OPERATIONS)},
    "measurements_may_change": {"type": "bool"},
    # As one text: Ansible would mask a PIN of its own wherever those digits occur in a result, as in the escrow.
    "request": {"type": "str", "required": True, "no_log": True},
}


def work(run: Enforcement, params: dict[str, Any]) -> dict[str, Any]:
    with locked(run.host, "change"):
        return OPERATIONS[params["operation"]](run, json.loads(params["request"]))


def main() -> None:
    enforce_old(AnsibleModule(argument_spec={**ARGUMENTS, **GATE_ARGUMENTS}, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
