#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: host_certificate
short_description: Give a host its certificate and the site's CA
description:
  - The host makes the key, and the controller has its request signed. No service is restarted.
  - The action plugin fills the options in from the policy.
extends_documentation_fragment: [gpusec.hardening.common.internal]
options:
  authorities: {description: The roots to trust in PEM form., type: str, required: true}
  names: {description: The names and addresses that the certificate must hold., type: list, elements: str, required: true}
  can_sign: {description: Whether the controller has a way to get a request signed., type: bool, default: false}
  certificate: {description: The signed chain for the key that the last call made., type: str}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Give the host its certificate
  gpusec.hardening.host_certificate:
  register: __gpusec_certificate
"""

RETURN = r"""
changes:
  description: Each change that was made, or in check mode would be.
  returned: success
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.enforcement import enforce
from ..module_utils.tls.enrolment import install, request


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "authorities": {"type": "str", "required": True},
            "names": {"type": "list", "elements": "str", "required": True},
            "can_sign": {"type": "bool", "default": False},
            "certificate": {"type": "str"},
        },
        supports_check_mode=True,
    )
    enforce(module, install if module.params["certificate"] else request)


if __name__ == "__main__":
    main()
