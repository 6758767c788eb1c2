#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: observe
short_description: (private) Collect a host's evidence
description: Runs every probe in one call, and stores the evidence in the run's folder on the controller.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.1.0
"""

EXAMPLES = r"""
# See roles/gpusec/tasks.
[]
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._core.host import Host
from ..module_utils._core.observe import observe
from ..module_utils._registry import areas


def main() -> None:
    module = AnsibleModule(**PRIVATE)
    request = json.loads(module.params["request"])
    probes = observe(Host(timeout=request["tool_timeout"]), areas(), request["areas"])
    # As one string, which the controller can measure before it parses any of it.
    module.exit_json(changed=False, probes=json.dumps(probes))


if __name__ == "__main__":
    main()
