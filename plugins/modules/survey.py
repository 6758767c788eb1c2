#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: survey
short_description: Validate a role's policy and learn the basics of a host
description:
  - A role's first task. It stands in for fact gathering, which a role then does not need.
  - While nothing has changed on a host, the survey that began the C(harden) playbook answers for it.
extends_documentation_fragment: [gpusec.hardening.common.internal]
options:
  role: {description: The role whose variables are validated., type: str, required: true}
  programs: {description: Programs to look for., type: list, elements: str, default: []}
  needs:
    description: Variables of which one must be set for the role to have work. If none is, its deferred steps are forgotten.
    type: list
    elements: str
    default: []
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: auditd_policy
    programs: [auditctl]
"""

RETURN = r"""
policy: {description: "The role's variables and the fleet-wide ones, in their proper types.", returned: success, type: dict}
deferring: {description: The roles that have a deferred step on record., returned: success, type: list, elements: str}
is_wanted: {description: "Whether the role has work. If not, only C(policy) comes with it.", returned: success, type: bool}
programs: {description: Those of the programs that are installed., returned: success, type: list, elements: str}
vendors: {description: The vendors of the GPUs on the PCI bus., returned: success, type: list, elements: str}
family: {description: V(debian) or V(redhat)., returned: success, type: str}
pam_u2f: {description: Whether that PAM module is installed., returned: success, type: bool}
container: {description: Whether the host is a container., returned: success, type: bool}
"""

import os

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import deferred
from ..module_utils.gpu import pci
from ..module_utils.host import Host, attempt
from ..module_utils.probes.platform import system
from ..module_utils.ssh.console import has_module

WRITTEN_FOLDERS = ("/etc", "/var/lib")
LEAST_FREE_MIB = 16
FAMILIES = {"debian": "debian", "ubuntu": "debian", "rhel": "redhat", "fedora": "redhat"}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "role": {"type": "str", "required": True},
            "programs": {"type": "list", "elements": "str", "default": []},
            "needs": {"type": "list", "elements": "str", "default": []},
        },
        supports_check_mode=True,
    )
    host = Host()
    about = system(host, {})
    family = next((FAMILIES[name] for name in about["os_ids"] if name in FAMILIES), None)
    if not family:
        module.fail_json(msg=f"{about['os']} is not supported: the roles know the Debian and Red Hat families.")
    if os.geteuid():
        module.fail_json(msg="The roles need root. Run them with `become: true`.")
    for folder in WRITTEN_FOLDERS:
        room = os.statvfs(folder)
        if room.f_bfree * room.f_frsize < LEAST_FREE_MIB << 20 or (room.f_files and not room.f_ffree):
            module.fail_json(
                msg=f"The disk is full: {folder} needs {LEAST_FREE_MIB} MiB free, or a change could stop half-way."
            )
    on_bus = attempt(pci.list_gpus, host)
    module.exit_json(
        changed=False,
        family=family,
        deferring=deferred.owners(host),
        pam_u2f=has_module(host),
        container=about["container"],
        vendors=[vendor for vendor in pci.VENDORS.values() if on_bus.get(vendor)],
        programs=[name for name in module.params["programs"] if host.which(name)],
    )


if __name__ == "__main__":
    main()
