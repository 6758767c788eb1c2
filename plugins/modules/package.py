#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: package
short_description: Install missing packages from the host's signed repositories
description:
  - A repository that checks no signatures is not used, whatever apt or dnf is configured to allow.
  - A role must use it in place of M(ansible.builtin.package), also so that AIDE knows the install for the collection's own.
extends_documentation_fragment: [gpusec.hardening.common.internal]
options:
  name: {description: The packages. One that is installed stays at its version., type: list, elements: str, required: true}
  install_recommends:
    description: If false, what they only recommend is left out. Otherwise the host's own setting decides.
    type: bool
    default: true
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Install auditd
  gpusec.hardening.package:
    name: auditd
"""

RETURN = r"""
changes:
  description: Each change that was made, or in check mode would be.
  returned: always
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.enforcement import enforce
from ..module_utils.packages.tools import install

ARGUMENTS = {
    "name": {"type": "list", "elements": "str", "required": True},
    "install_recommends": {"type": "bool", "default": True},
}


def main() -> None:
    enforce(AnsibleModule(argument_spec=ARGUMENTS, supports_check_mode=True), install)


if __name__ == "__main__":
    main()
