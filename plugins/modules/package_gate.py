#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: package_gate
short_description: (private) Ask whether packages with services may be installed now
description:
  - Their scripts run C(systemctl daemon-reload), which can take the GPUs from running containers.
  - If they may not, the step is recorded on the host as deferred.
extends_documentation_fragment: [gpusec.hardening.common.internal, gpusec.hardening.common.gate]
options:
  role: {description: The role that asks., type: str, required: true}
  step: {description: What would be done., type: str, required: true}
  checks: {description: The checks that are pending meanwhile., type: list, elements: str, required: true}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Ask whether auditd may be installed
  gpusec.hardening.package_gate:
    role: auditd_policy
    step: install auditd
    checks: [auditd.running]
    disruption: when_idle
    busy_ignore: []
"""

RETURN = r"""
go: {description: Whether to install. It is false in check mode., returned: success, type: bool}
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.enforcement import GATE_ARGUMENTS, Enforcement, enforce_old


def ask(run: Enforcement, params: dict[str, Any]) -> dict[str, Any]:
    go = run.may_reload_systemd(params["step"], params["checks"]) and run.change(params["step"])
    run.record_deferred(params["role"])
    return {"go": go}


def main() -> None:
    arguments = {
        "role": {"type": "str", "required": True},
        "step": {"type": "str", "required": True},
        "checks": {"type": "list", "elements": "str", "required": True},
    }
    enforce_old(AnsibleModule(argument_spec={**arguments, **GATE_ARGUMENTS}, supports_check_mode=True), ask)


if __name__ == "__main__":
    main()
