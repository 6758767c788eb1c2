#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_hardening
short_description: (private) Harden a host of a Slurm cluster
description: Closes the keys, installs the epilog, and sets pam_slurm_adopt up under the guard.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.2.0
"""

EXAMPLES = r"""
# See roles/slurm_hardening/tasks.
[]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.arguments import PRIVATE
from ..module_utils._areas.slurm_hardening.enforce import apply
from ..module_utils._core.entry import enforce
from ..module_utils._core.guard.transaction import guarded


def main() -> None:
    enforce(AnsibleModule(**PRIVATE), guarded(apply))


if __name__ == "__main__":
    main()
