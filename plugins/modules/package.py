#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: package
short_description: Install packages from a role of your own, with no alarm from AIDE
description:
  - It hands every option to M(ansible.builtin.package), so the host's own repositories and their settings apply.
options:
  name: {description: The packages., type: list, elements: str, required: true}
  record: {description: The host's record of the install. The action plugin fills it in., type: str}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Install tmux
  gpusec.hardening.package:
    name: tmux
    state: present
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.host import Host
from ..module_utils._core.integrity import ledger


def main() -> None:
    arguments = {"name": {"type": "list", "elements": "str", "required": True}, "record": {"type": "str"}}
    module, host = AnsibleModule(argument_spec=arguments), Host(timeout=300)
    if module.params["record"]:
        ledger.end_install(host, module.params["record"])
    module.exit_json(changed=False, record=module.params["record"] or ledger.begin_install(host, module.params["name"]))


if __name__ == "__main__":
    main()
