#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpusec_drill
short_description: (private) Make a drill's events, or clean them up
description: The action asks the detectors that are not on the host, and always cleans up.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.1.0
"""

EXAMPLES = r"""
# See roles/gpusec_drill/tasks.
[]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._areas.gpusec_drill.detectors import apply
from ..module_utils._core.entry import enforce


def main() -> None:
    enforce(AnsibleModule(**PRIVATE), apply)


if __name__ == "__main__":
    main()
