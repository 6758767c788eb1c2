#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: propose_baseline
short_description: (private) Propose a firmware baseline from the run's evidence
description: Runs on the controller, once, after M(gpusec.hardening.observe) in the same play.
extends_documentation_fragment: [gpusec.hardening.common.internal]
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Propose a baseline
  gpusec.hardening.propose_baseline:
  run_once: true
"""

RETURN = r"""
file: {description: The proposal., returned: success, type: str}
gpus: {description: How many GPUs were seen., returned: success, type: int}
to_review: {description: How many lines need a decision., returned: success, type: int}
"""
