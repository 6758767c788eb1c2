#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: model_protection
short_description: (private) Record reads of model folders, and meter what leaves
description: Loads the audit rules, adds the decoys, and starts the watcher and the budget.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.2.0
"""

EXAMPLES = r"""
# See roles/model_protection/tasks.
[]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._areas.model_protection.enforce import apply
from ..module_utils._core.entry import enforce


def main() -> None:
    enforce(AnsibleModule(**PRIVATE), apply)


if __name__ == "__main__":
    main()
