#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: managed_files
short_description: (private) Write, link or remove several files in one call
description: Each file is replaced atomically and belongs to root. Missing folders are made.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.files]
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Write a file
  gpusec.hardening.managed_files:
    files:
      - path: /etc/example.conf
        content: "{{ lookup('ansible.builtin.template', 'example.conf.j2') }}"
"""

RETURN = r"""
changes:
  description: Each change that was made, or in check mode would be.
  returned: always
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.enforcement import enforce_old
from ..module_utils._core.listed_files import FILES_ARGUMENT, put_files


def main() -> None:
    module = AnsibleModule(argument_spec=FILES_ARGUMENT, supports_check_mode=True)
    enforce_old(module, lambda run, params: put_files(run, params["files"]))


if __name__ == "__main__":
    main()
