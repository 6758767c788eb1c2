#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: retrieve
short_description: (private) Choose the kept bundles that a report needs
description: >-
  Runs on the controller. They are those that the workflow's audit jobs published, or else those of the day that is asked about.
  It downloads from an HTTPS address itself, and leaves an evidence host to the tasks that follow.
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Choose the bundles
  gpusec.hardening.retrieve:
  run_once: true
"""

RETURN = r"""
folder: {description: The controller's folder of bundles., returned: success, type: str}
patterns: {description: What to fetch into it from the evidence host., returned: success, type: list, elements: str}
report_from: {description: For C(gpusec_report_from)., returned: success, type: list, elements: str}
drift_from: {description: For C(gpusec_drift_from)., returned: success, type: list, elements: str}
"""
