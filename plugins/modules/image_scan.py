#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: image_scan
short_description: (private) Install the pinned Trivy, and scan the host's images on a schedule
description: The action plugin fills the options in from the policy, and sends the files that the host lacks.
extends_documentation_fragment:
  - gpusec.hardening.common.internal
  - gpusec.hardening.common.gate
  - gpusec.hardening.common.guarded
options:
  token: {description: See C(image_scan_server_token)., type: str, default: ""}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Set the scheduled scan up
  gpusec.hardening.image_scan:
"""

RETURN = r"""
changes:
  description: Each change that was made, or in check mode would be.
  returned: when the host was contacted
  type: list
  elements: str
"""

import json
from typing import IO, Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.urls import open_url

from ..module_utils._areas.image_scan import enforce as install
from ..module_utils._core.enforcement import GATE_ARGUMENTS, Enforcement, enforce_old


def download(url: str) -> IO[bytes]:
    stream: IO[bytes] = open_url(url, timeout=60, follow_redirects="safe", use_netrc=False, decompress=False)
    return stream


def apply(run: Enforcement, params: dict[str, Any]) -> dict[str, Any] | None:
    request = json.loads(params["request"])
    if request is None:
        install.remove(run)
        return None
    return install.converge(run, request, params["token"], download)


def main() -> None:
    arguments = {"request": {"type": "str", "required": True}, "token": {"type": "str", "default": "", "no_log": True}}
    enforce_old(AnsibleModule(argument_spec={**arguments, **GATE_ARGUMENTS}, supports_check_mode=True), apply)


if __name__ == "__main__":
    main()
