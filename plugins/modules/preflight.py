#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: preflight
short_description: (private) Validate the whole policy
description: Runs on the controller, and fails with all that is wrong with a host's variables.
options:
  report: {description: Make sure that the report folder can be written too., type: bool}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Validate the policy
  gpusec.hardening.preflight:
"""

RETURN = r"""
policy: {description: "Every variable in its proper type, less the secrets.", returned: success, type: dict}
"""
