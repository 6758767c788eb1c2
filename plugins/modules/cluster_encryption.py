#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_encryption
short_description: (private) Join or leave the WireGuard mesh
description: Makes the keys, stores what the other nodes said, and starts the mesh under the guard.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.2.0
"""

EXAMPLES = r"""
# See roles/cluster_encryption/tasks.
[]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._areas.cluster_encryption.enforce import take
from ..module_utils._core.entry import enforce


def main() -> None:
    enforce(AnsibleModule(**PRIVATE), take)


if __name__ == "__main__":
    main()
