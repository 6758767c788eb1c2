#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: observe
short_description: Collect a host's evidence
description:
  - Runs every probe in one call, and stores the evidence in the run's folder on the controller.
  - The action plugin fills the probes' options in from the policy.
extends_documentation_fragment: [gpusec.hardening.common.internal]
options:
  with_notes: {description: Store what the roles deferred or left out too., type: bool}
  tool_timeout: {description: Seconds that one program may take., type: int, required: true}
  model_dirs: {description: Folders that the audit rules should watch., type: list, elements: str, required: true}
  remap_account: {description: The account whose ids remapped containers use., type: str, required: true}
  sample_users: {description: Accounts that sshd and sudo are asked about., type: list, elements: str, required: true}
  roster_names: {description: The roster's accounts that are no admins., type: list, elements: str, required: true}
  outside_address: {description: An address outside the cluster., type: str, required: true}
  areas: {description: What each further area's probes need to know., type: dict, required: true}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Observe the host
  gpusec.hardening.observe:
"""

RETURN = r"""
answered: {description: Whether the host returned evidence., returned: success, type: bool}
evidence: {description: The evidence file on the controller., returned: success, type: str}
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import quick_start  # noqa: F401 pylint: disable=unused-import
from ..module_utils.host import Host
from ..module_utils.observe import observe


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "with_notes": {"type": "bool"},
            "tool_timeout": {"type": "int", "required": True},
            "model_dirs": {"type": "list", "elements": "str", "required": True},
            "remap_account": {"type": "str", "required": True},
            "sample_users": {"type": "list", "elements": "str", "required": True},
            "roster_names": {"type": "list", "elements": "str", "required": True},
            "outside_address": {"type": "str", "required": True},
            "areas": {"type": "dict", "required": True},
        },
        supports_check_mode=True,
    )
    probes = observe(Host(timeout=module.params["tool_timeout"]), module.params)
    # As one string, which the controller can measure before it parses any of it.
    module.exit_json(changed=False, probes=json.dumps(probes))


if __name__ == "__main__":
    main()
