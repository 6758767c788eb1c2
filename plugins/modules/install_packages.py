#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: install_packages
short_description: (private) Install missing packages from signed repositories
description: A repository that checks no signatures is not used, whatever apt or dnf is configured to allow.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.2.0
"""

EXAMPLES = r"""
# See `packages` in a role's tasks.
[]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._core.entry import enforce
from ..module_utils._core.packages.tools import install


def main() -> None:
    enforce(AnsibleModule(**PRIVATE), install)


if __name__ == "__main__":
    main()
