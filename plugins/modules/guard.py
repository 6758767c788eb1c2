#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: guard
short_description: (private) Confirm or undo a guarded change
description: Running it as root over a new connection is the proof that disarms the revert.
extends_documentation_fragment: [gpusec.hardening.common.internal]
options:
  verb: {description: What to do., type: str, required: true, choices: [confirm, revert]}
  id: {description: The change., type: str, required: true}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Confirm a change
  gpusec.hardening.guard:
    verb: confirm
    id: 0123abcd
"""

RETURN = r"""
change_state: {description: "V(confirmed), V(reverting), V(reverted) or V(unknown).", returned: success, type: str}
"""

import os

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.enforcement import Refused
from ..module_utils._core.guard.transaction import confirm, revert
from ..module_utils._core.host import Host, Unreadable

VERBS = {"confirm": confirm, "revert": revert}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "verb": {"type": "str", "required": True, "choices": list(VERBS)},
            "id": {"type": "str", "required": True},
        }
    )
    if os.geteuid():
        module.fail_json(msg="The login did not become root.")
    try:
        module.exit_json(changed=True, change_state=VERBS[module.params["verb"]](Host(), module.params["id"]))
    except (Refused, Unreadable, OSError) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
