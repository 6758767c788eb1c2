#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpusec_init
short_description: (private) Look at a host, for a starting inventory
description: It reads the drivers, the accounts, the scheduler and the addresses, and changes nothing.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.2.0
"""

EXAMPLES = r"""
# See roles/gpusec_init/tasks.
[]
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._areas.gpu_stack.running import pins
from ..module_utils._areas.gpusec_init.look import look
from ..module_utils._core.host import Host


def main() -> None:
    module = AnsibleModule(**PRIVATE)
    request = json.loads(module.params["request"])
    probes = look(Host(timeout=request["tool_timeout"]), request, pins)
    # As one string, which the controller can measure before it parses any of it.
    module.exit_json(changed=False, probes=json.dumps(probes))


if __name__ == "__main__":
    main()
