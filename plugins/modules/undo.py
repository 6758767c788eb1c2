#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: undo
short_description: (private) Take roles off a host
description: It puts back what a role replaced, and removes what the role added.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.2.0
"""

EXAMPLES = r"""
# See playbooks/undo.yml.
[]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._core.entry import enforce
from ..module_utils._undo import take


def main() -> None:
    enforce(AnsibleModule(**PRIVATE), take)


if __name__ == "__main__":
    main()
