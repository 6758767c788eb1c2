#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: refresh_advisories
short_description: (private) Refresh a table of advisories
description: Runs on the controller. It reads what C(gpusec_advisories_feeds) names, and judges the last evidence by the result.
options:
  csaf_dir: {description: See C(gpu_firmware_csaf_dir)., type: str, required: true}
  table: {description: See C(gpusec_advisories_file)., type: str, required: true}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Refresh the table
  gpusec.hardening.refresh_advisories:
    csaf_dir: product-security
    table: advisories.json
"""

RETURN = r"""
file: {description: The table., returned: success, type: str}
as_of: {description: The date of each product's and each distribution's part., returned: success, type: dict}
"""
