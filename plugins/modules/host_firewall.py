#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: host_firewall
short_description: (private) Load the firewall under the guard
description: Writes and loads the nftables table and its unit, and undoes them unless a fresh login proves them.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.guarded]
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Load the firewall
  gpusec.hardening.host_firewall:
"""

RETURN = r"""
guarded: {description: The changes that a revert would undo., returned: success, type: list, elements: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.host_firewall.enforce import apply
from ..module_utils._core.guard.transaction import GUARDED_ARGUMENTS, enforce_guarded


def main() -> None:
    enforce_guarded(AnsibleModule(argument_spec=GUARDED_ARGUMENTS, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
