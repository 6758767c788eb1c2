#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: auditd_policy
short_description: (private) Load audit rules and bound the logs
description: It works out the host's rules, loads them, and compares them with what the kernel then lists.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.1.0
"""

EXAMPLES = r"""
# See roles/auditd_policy/tasks.
[]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._areas.auditd_policy.enforce import apply
from ..module_utils._core.entry import enforce


def main() -> None:
    enforce(AnsibleModule(**PRIVATE), apply)


if __name__ == "__main__":
    main()
