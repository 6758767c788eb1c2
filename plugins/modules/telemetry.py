#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: telemetry
short_description: Set up the collector of GPU metrics and its node_exporter
description: Its action fills in every option but O(family) from the policy.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.gate]
options:
  family: {description: V(debian) or V(redhat)., type: str, required: true}
  collector: {description: The collector's settings., type: dict, required: true}
  exporter: {description: The exporter's settings., type: dict, required: true}
  remove: {description: See C(gpu_telemetry_remove)., type: bool, required: true}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Use the role, which calls this module
  ansible.builtin.import_role:
    name: gpusec.hardening.gpu_telemetry
"""

RETURN = r"""
install:
  description: The packages to install before it is called again.
  returned: when some are missing
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.enforcement import GATE_ARGUMENTS, enforce
from ..module_utils.telemetry.harden import apply

ARGUMENTS = {
    "family": {"type": "str", "required": True},
    "collector": {"type": "dict", "required": True},
    "exporter": {"type": "dict", "required": True},
    "remove": {"type": "bool", "required": True},
}


def main() -> None:
    enforce(AnsibleModule(argument_spec={**ARGUMENTS, **GATE_ARGUMENTS}, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
