#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpusec_incident
short_description: (private) Take one step of the response to an incident
description: The action plugin keeps the timeline, and asks the host for one or more steps of its own.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.guarded]
options:
  step: {description: The step., type: str}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Cordon the node, and freeze the suspect work
  gpusec.hardening.gpusec_incident:
    step: hold
"""

RETURN = r"""
problems: {description: What the step could not do and went past., returned: success, type: list, elements: str}
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.gpusec_incident import enforce as steps
from ..module_utils._core.enforcement import enforce_old
from ..module_utils._core.guard.transaction import GUARDED_ARGUMENTS, enforce_guarded


def main() -> None:
    module = AnsibleModule(argument_spec={"step": {"type": "str"}, **GUARDED_ARGUMENTS}, supports_check_mode=True)
    request = json.loads(module.params["request"])
    if "guard" in request:
        enforce_guarded(module, steps.cut)
    else:
        enforce_old(module, lambda run, _params: {"answer": json.dumps(steps.apply(run, request))})


if __name__ == "__main__":
    main()
