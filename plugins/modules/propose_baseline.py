#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: propose_baseline
short_description: (private) Propose a firmware baseline from the run's evidence
description: Runs on the controller, once, after M(gpusec.hardening.observe) in the same play.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.1.0
"""

EXAMPLES = r"""
# See playbooks/baseline.yml.
[]
"""
