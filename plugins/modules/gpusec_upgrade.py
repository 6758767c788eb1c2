#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpusec_upgrade
short_description: (private) Take one step of an upgrade
description: The action plugin decides, and asks the host for one or more steps of its own.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.guarded]
options:
  step: {description: The step., type: str, required: true}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Drain the node
  gpusec.hardening.gpusec_upgrade:
    step: drain
"""

RETURN = r"""
go: {description: Whether the node goes on to the next step., returned: from the steps that decide, type: bool}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.gpusec_upgrade.enforce import apply
from ..module_utils._core.enforcement import enforce_old

# A site's commands may hold a token.
ARGUMENTS = {"step": {"type": "str", "required": True}, "request": {"type": "str", "required": True, "no_log": True}}


def main() -> None:
    enforce_old(AnsibleModule(argument_spec=ARGUMENTS, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
