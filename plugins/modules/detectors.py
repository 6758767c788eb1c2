#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: detectors
short_description: Set AIDE and Suricata up, or take them away
description: While a program is missing it changes nothing else, and names the packages to install.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.gate, gpusec.hardening.common.guarded]
options: {}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Use the role, which calls this module
  ansible.builtin.import_role:
    name: gpusec.hardening.intrusion_detection
"""

RETURN = r"""
install: {description: The packages that may now be installed., returned: success, type: list, elements: str}
lacks_feeds: {description: Whether to call again with the feeds' entries., returned: success, type: bool}
"""

import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.enforcement import GATE_ARGUMENTS, Enforcement, enforce
from ..module_utils.integrity import harden as aide
from ..module_utils.suricata import harden as suricata

ROLE = "intrusion_detection"
CHECKS = {"aide": ["aide.changes", "aide.scheduled"], "suricata": ["suricata.running", "suricata.feeds"]}


def apply(run: Enforcement, params: dict[str, Any]) -> dict[str, Any]:
    wanted, result = json.loads(params["request"]), {"install": [], "lacks_feeds": False}
    if wanted["suricata"]:
        suricata.vet_interface(run.host, wanted["suricata"]["interface"])
        if suricata.lacks_feeds(run.host, wanted["suricata"]):
            return {**result, "lacks_feeds": True}
    missing = [name for name in CHECKS if wanted[name] and not run.host.which(name)]
    step = f"install {' and '.join(missing)}"
    if missing and run.may_reload_systemd(step, [check for name in missing for check in CHECKS[name]]):
        if "suricata" in missing:
            suricata.before_install(run)
        if run.change(step):
            return {**result, "install": missing}
    # AIDE last, so that its first baseline has Suricata's unit and account.
    for name, part in (("suricata", suricata), ("aide", aide)):
        if not wanted[name]:
            part.remove(run)
        elif name not in missing:
            part.apply(run, wanted[name])
    run.record_deferred(ROLE)
    return result


def main() -> None:
    # Feeds can be confidential, and are too large for the journal.
    request = {"type": "str", "required": True, "no_log": True}
    enforce(AnsibleModule(argument_spec={"request": request, **GATE_ARGUMENTS}, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
