#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_access
short_description: (private) Give the roster its accounts, groups and sudo rules under the guard
description: Undoes the groups and the rules unless a fresh login can become root.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.guarded]
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Apply the roster
  gpusec.hardening.gpu_access:
"""

RETURN = r"""
guarded: {description: The changes that a revert would undo., returned: success, type: list, elements: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.gpu_access.enforce import apply
from ..module_utils._core.guard.transaction import GUARDED_ARGUMENTS, enforce_guarded


def main() -> None:
    enforce_guarded(AnsibleModule(argument_spec=GUARDED_ARGUMENTS, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
