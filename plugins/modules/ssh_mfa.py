#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ssh_mfa
short_description: (private) Configure sshd under the guard
description: Writes the algorithms, the login rules and the key files, and undoes them unless a fresh login proves them.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.1.0
"""

EXAMPLES = r"""
# See roles/ssh_mfa/tasks.
[]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._areas.ssh_mfa.enforce import apply
from ..module_utils._core.entry import enforce
from ..module_utils._core.guard.transaction import guarded


def main() -> None:
    enforce(AnsibleModule(**PRIVATE), guarded(apply))


if __name__ == "__main__":
    main()
