#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: package
short_description: Install packages, so that AIDE knows them for the collection's own
description:
  - Its action plugin hands every option to M(ansible.builtin.package), and calls this module before and after that.
  - A role must use it in place of that module.
extends_documentation_fragment: [gpusec.hardening.common.internal]
options:
  name: {description: The packages., type: list, elements: str, required: true}
  record: {description: What the first call returned. The action plugin fills it in for the second., type: str}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Install auditd
  gpusec.hardening.package:
    name: auditd
"""

RETURN = r"""
record: {description: The host's record of the install. It is empty if AIDE is off., returned: success, type: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.host import Host
from ..module_utils.integrity import ledger


def main() -> None:
    arguments = {"name": {"type": "list", "elements": "str", "required": True}, "record": {"type": "str"}}
    module, host = AnsibleModule(argument_spec=arguments), Host(timeout=300)
    if module.params["record"]:
        ledger.end_install(host, module.params["record"])
    module.exit_json(changed=False, record=module.params["record"] or ledger.begin_install(host, module.params["name"]))


if __name__ == "__main__":
    main()
