#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: auditd_policy
short_description: (private) Load audit rules and bound the logs
description: Works out the host's rules, loads them, and compares them with what the kernel then lists.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.gate]
options:
  model_dirs: {description: See C(auditd_policy_model_dirs)., type: list, elements: str, required: true}
  immutable: {description: See C(auditd_policy_immutable)., type: bool, required: true}
  manage_logs: {description: See C(auditd_policy_manage_logs)., type: bool, required: true}
  override_site: {description: See C(auditd_policy_override_site)., type: bool, required: true}
  log_size_mb: {description: See C(auditd_policy_log_size_mb)., type: int, required: true}
  log_count: {description: See C(auditd_policy_log_count)., type: int, required: true}
  disk_full_action: {description: See C(auditd_policy_disk_full_action)., type: str, required: true}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Use the role, which calls this module
  ansible.builtin.import_role:
    name: gpusec.hardening.auditd_policy
"""

RETURN = r"""
changes:
  description: Each change that was made, or in check mode would be.
  returned: always
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.auditd_policy.enforce import apply
from ..module_utils._core.enforcement import GATE_ARGUMENTS, enforce_old

ARGUMENTS = {
    "model_dirs": {"type": "list", "elements": "str", "required": True},
    "immutable": {"type": "bool", "required": True},
    "manage_logs": {"type": "bool", "required": True},
    "override_site": {"type": "bool", "required": True},
    "log_size_mb": {"type": "int", "required": True},
    "log_count": {"type": "int", "required": True},
    "disk_full_action": {"type": "str", "required": True},
}


def main() -> None:
    enforce_old(AnsibleModule(argument_spec={**ARGUMENTS, **GATE_ARGUMENTS}, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
