#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpusec_handover
short_description: (private) Clean a drained node for its next tenant
description: The action plugin has the host clean itself, compares its firmware, and writes the record.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.guarded]
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Clean the node, and issue its record
  gpusec.hardening.gpusec_handover:
"""

RETURN = r"""
record: {description: The record's path on the controller., returned: unless in check mode, type: str}
"""

import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.gpusec_handover.enforce import apply
from ..module_utils._core.enforcement import Enforcement, enforce_old


def work(run: Enforcement, params: dict[str, Any]) -> dict[str, Any]:
    return {"answer": json.dumps(apply(run, json.loads(params["request"])))}


def main() -> None:
    arguments = {"request": {"type": "str", "required": True, "no_log": True}}
    enforce_old(AnsibleModule(argument_spec=arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
