#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpusec_handover
short_description: (private) Clean a drained node for its next tenant
description: The action plugin has the host clean itself, compares its firmware, and writes the record.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.1.0
"""

EXAMPLES = r"""
# See roles/gpusec_handover/tasks.
[]
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._areas.gpusec_handover.enforce import apply
from ..module_utils._core.entry import enforce


def main() -> None:
    enforce(AnsibleModule(**PRIVATE), lambda run, request: {"answer": json.dumps(apply(run, request))})


if __name__ == "__main__":
    main()
