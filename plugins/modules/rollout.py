#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rollout
short_description: (private) Start or sum up a roll-out
description: It runs on the controller, once for all hosts.
extends_documentation_fragment: [gpusec.hardening.common.internal]
options:
  state: {description: Which of the two., type: str, required: true, choices: [started, ended]}
  batch: {description: The size of a batch. It is only validated., type: str}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Sum the roll-out up
  gpusec.hardening.rollout:
    state: ended
  run_once: true
"""

RETURN = r"""
order: {description: "The hosts, if some must go first.", returned: when it has started, type: list, elements: str}
file: {description: The file with each host's outcome., returned: when it has ended well, type: str}
"""
