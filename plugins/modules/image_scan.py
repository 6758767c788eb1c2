#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: image_scan
short_description: (private) Install the pinned Trivy, and scan the host's images on a schedule
description: The action plugin sends the archive and the databases to a host that lacks them.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.1.0
"""

EXAMPLES = r"""
# See roles/image_scan/tasks.
[]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._areas.image_scan.enforce import apply
from ..module_utils._core.entry import enforce


def main() -> None:
    enforce(AnsibleModule(**PRIVATE), apply)


if __name__ == "__main__":
    main()
