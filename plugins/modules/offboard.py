#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: offboard
short_description: (private) Remove a person or a lost token under the guard
description: The action plugin takes C(person) or C(key), and C(undo), and ends the logins once the change is proved.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.guarded]
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Use the playbook, which calls this module
  ansible.builtin.import_playbook: gpusec.hardening.offboard
"""

RETURN = r"""
guarded: {description: The changes that a revert would undo., returned: success, type: list, elements: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.gpu_access.offboard import apply
from ..module_utils._core.guard.transaction import GUARDED_ARGUMENTS, enforce_guarded


def main() -> None:
    enforce_guarded(AnsibleModule(argument_spec=GUARDED_ARGUMENTS, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
