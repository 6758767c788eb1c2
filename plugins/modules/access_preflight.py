#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: access_preflight
short_description: (private) Refuse a roster that would lock anyone out
description: Changes nothing. It asks sshd, PAM and sudo about drafts of the files that the roles would write.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.guarded]
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Look for a lock-out
  gpusec.hardening.access_preflight:
"""

RETURN = r"""
changes: {description: Always empty., returned: always, type: list, elements: str}
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.access.foresight import before_any_role
from ..module_utils._core.enforcement import enforce_old
from ..module_utils._core.guard.transaction import GUARDED_ARGUMENTS


def main() -> None:
    module = AnsibleModule(argument_spec=GUARDED_ARGUMENTS, supports_check_mode=True)
    enforce_old(module, lambda run, params: before_any_role(run, json.loads(params["request"])))


if __name__ == "__main__":
    main()
