#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_telemetry
short_description: (private) Set up the collector of GPU metrics and its node_exporter
description: It refuses a port that is taken, and waits until the exporter listens.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.1.0
"""

EXAMPLES = r"""
# See roles/gpu_telemetry/tasks.
[]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._areas.gpu_telemetry.enforce import apply
from ..module_utils._core.entry import enforce


def main() -> None:
    enforce(AnsibleModule(**PRIVATE), apply)


if __name__ == "__main__":
    main()
