#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: verify
short_description: (private) Verify an evidence bundle
description: >-
  Runs on the controller. Fails unless C(gpusec_verify_bundle) is as a key in C(gpusec_bundle_signers) signed it, and names
  each altered, added or missing file.
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Verify the bundle
  gpusec.hardening.verify:
"""

RETURN = r"""
signer: {description: The signer's name in the allowed-signers file., returned: success, type: str}
hosts: {description: The number of hosts that it has evidence of., returned: success, type: int}
"""
