#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: report
short_description: (private) Judge evidence, and write the reports and the bundle
description: Runs on the controller, once, after M(gpusec.hardening.observe) in the same play.
options:
  after_harden: {description: The audit is the one that ends C(harden)., type: bool, default: false}
  stored: {description: Judge the evidence that C(gpusec_report_from) names instead., type: bool}
  rehearse: {description: Only make sure that the signing key and the earlier run can be used., type: bool}
  defer_failure: {description: "Return the problems, and leave it to a later task to fail.", type: bool}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Report
  gpusec.hardening.report:
  run_once: true
"""

RETURN = r"""
folder: {description: The report folder., returned: success, type: str}
files: {description: The reports written., returned: success, type: list, elements: str}
totals: {description: The number of findings by status., returned: success, type: dict}
bundle: {description: "The signed bundle's path, or empty.", returned: success, type: str}
evidence_host: {description: "Where a later task must copy the bundle, or empty.", returned: success, type: str}
problems: {description: Why the run must fail., returned: success, type: list, elements: str}
artifact: {description: "A small summary, under a key of this run's own.", returned: success, type: dict}
"""
