#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpusec_tls
short_description: (private) Give a host its certificate and the site's CA, or renew them
description: The key is made on the host, and never leaves it. The controller signs its request.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.1.0
"""

EXAMPLES = r"""
# See roles/gpusec/tasks/harden.yml.
[]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._areas.gpusec_tls.enforce import apply
from ..module_utils._core.entry import enforce


def main() -> None:
    enforce(AnsibleModule(**PRIVATE), apply)


if __name__ == "__main__":
    main()
