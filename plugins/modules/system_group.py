#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: system_group
short_description: Make a system group
description: Unlike M(ansible.builtin.group), it lets AIDE know the change for the collection's own.
extends_documentation_fragment: [gpusec.hardening.common.internal]
options:
  name: {description: The group., type: str, required: true}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Make a group
  gpusec.hardening.system_group:
    name: gpu
"""

RETURN = r"""
gid: {description: Its number., returned: when the group exists, type: int}
"""

import contextlib
import grp
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.enforcement import Enforcement, enforce


def apply(run: Enforcement, params: dict[str, Any]) -> dict[str, Any]:
    with contextlib.suppress(KeyError):
        return {"gid": grp.getgrnam(params["name"]).gr_gid}
    run.run(["groupadd", "--system", params["name"]])
    return {} if run.check_mode else {"gid": grp.getgrnam(params["name"]).gr_gid}


def main() -> None:
    enforce(AnsibleModule(argument_spec={"name": {"type": "str", "required": True}}, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
