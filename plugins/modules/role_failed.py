#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: role_failed
short_description: (private) Record that a role failed
description: In a C(rescue), it keeps the cause for the run's summary. It returns all the roles that have failed, and those that are stopped.
options:
  role: {description: The role., type: str, required: true}
  stops: {description: The roles that depend on it., type: list, elements: str, default: []}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.2.0
"""

EXAMPLES = r"""
# See roles/gpusec/tasks/harden.yml.
[]
"""
