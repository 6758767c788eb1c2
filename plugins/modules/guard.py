#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: guard
short_description: (private) Confirm or undo a guarded change
description: Running it as root over a new connection is the proof that disarms the revert.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.1.0
"""

EXAMPLES = r"""
# See plugins/plugin_utils/_ansible/guard.py.
[]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._core.entry import enforce
from ..module_utils._core.guard.transaction import settle


def main() -> None:
    enforce(AnsibleModule(**PRIVATE), settle)


if __name__ == "__main__":
    main()
