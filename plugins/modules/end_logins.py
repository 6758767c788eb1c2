#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: end_logins
short_description: (private) End accounts' logins
description: Their other processes and their files stay.
extends_documentation_fragment: [gpusec.hardening.common.internal]
options:
  accounts: {description: The accounts., type: list, elements: str, required: true}
  is_leaving: {description: Set their cron and at jobs aside too., type: bool, required: true}
  spared_networks: {description: Connections from these stay., type: list, elements: str, default: []}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: End the logins of an account
  gpusec.hardening.end_logins:
    accounts: [leaver]
    is_leaving: true
"""

RETURN = r"""
changes: {description: Each change., returned: always, type: list, elements: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.gpu_access.departure import apply
from ..module_utils._core.enforcement import enforce_old

ARGUMENTS = {
    "accounts": {"type": "list", "elements": "str", "required": True},
    "is_leaving": {"type": "bool", "required": True},
    "spared_networks": {"type": "list", "elements": "str", "default": []},
}


def main() -> None:
    enforce_old(AnsibleModule(argument_spec=ARGUMENTS, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
