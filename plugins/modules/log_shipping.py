#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: log_shipping
short_description: (private) Set up the rsyslog that sends events to the SIEM
description: It is an instance of its own, which leaves the site's rsyslog configuration alone.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.gate]
options:
  policy: {description: The role's validated variables., type: dict, required: true}
  family: {description: V(debian) or V(redhat)., type: str, required: true}
  name: {description: The host's name in its events., type: str, required: true}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Use the role, which calls this module
  ansible.builtin.import_role:
    name: gpusec.hardening.log_shipping
"""

RETURN = r"""
install:
  description: The packages to install before it is called again.
  returned: when some are missing
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.log_shipping.enforce import apply
from ..module_utils._core.enforcement import GATE_ARGUMENTS, enforce_old

ARGUMENTS = {
    "policy": {"type": "dict", "required": True},
    "name": {"type": "str", "required": True},
    "family": {"type": "str", "required": True},
}


def main() -> None:
    enforce_old(AnsibleModule(argument_spec={**ARGUMENTS, **GATE_ARGUMENTS}, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
