#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_access
short_description: (private) Give the roster its accounts, groups and sudo rules under the guard
description: Undoes the groups and the rules unless a fresh login can become root.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.1.0
"""

EXAMPLES = r"""
# See roles/gpu_access/tasks.
[]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._areas.gpu_access.enforce import apply
from ..module_utils._core.entry import enforce
from ..module_utils._core.guard.transaction import guarded


def main() -> None:
    enforce(AnsibleModule(**PRIVATE), guarded(apply))


if __name__ == "__main__":
    main()
