#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: intrusion_detection
short_description: (private) Set AIDE and Suricata up, or take them away
description: It names the packages that are missing. A fault of Suricata's fails it only once AIDE is set up.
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

from ..module_utils._areas.intrusion_detection.aide import enforce as aide
from ..module_utils._areas.intrusion_detection.suricata import enforce as suricata
from ..module_utils._core.enforcement import GATE_ARGUMENTS, Enforcement, Refused, enforce_old
from ..module_utils._core.host import Unreadable

ROLE = "intrusion_detection"
CHECKS = {"aide": ["aide.changes", "aide.scheduled"], "suricata": ["suricata.running", "suricata.feeds"]}


def _may_install(run: Enforcement, name: str) -> bool:
    if not run.may_reload_systemd(f"install {name}", CHECKS[name]):
        return False
    if name == "suricata":
        suricata.before_install(run)
    return run.change(f"install {name}")


def _converge(run: Enforcement, name: str, settings: dict[str, Any] | None) -> list[str]:
    """It gives the package to install first, if any."""
    part = aide if name == "aide" else suricata
    if not settings:
        part.remove(run)
    elif run.host.which(name):
        part.apply(run, settings)
    elif _may_install(run, name):
        return [name]
    return []


def apply(run: Enforcement, params: dict[str, Any]) -> dict[str, Any]:
    wanted, install, fault = json.loads(params["request"]), [], None
    try:
        if settings := wanted["suricata"]:
            if "refusal" in settings:
                raise Refused(settings["refusal"])
            suricata.vet_interface(run.host, settings["interface"])
            if suricata.lacks_feeds(run.host, settings):
                return {"install": [], "lacks_feeds": True}
        install = _converge(run, "suricata", settings)
    except (Refused, Unreadable, OSError) as error:
        fault = error
    install = _converge(run, "aide", wanted["aide"]) + install
    run.record_deferred(ROLE)
    # After an install the role calls again, and meets the fault then.
    if fault and not install:
        raise fault
    return {"install": install, "lacks_feeds": False}


def main() -> None:
    # Feeds can be confidential, and are too large for the journal.
    request = {"type": "str", "required": True, "no_log": True}
    enforce_old(AnsibleModule(argument_spec={"request": request, **GATE_ARGUMENTS}, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
