#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: awx_job
short_description: (private) Refuse a job of AWX that would not do what it seems to
description: Runs on the controller, and fails unless the job's policy comes from its project's checkout.
options:
  records: {description: A folder that must outlast the job., type: path}
  table: {description: A table of advisories whose folder must outlast the job., type: path}
  approved: {description: Require that the workflow's audit ran on this very checkout., type: bool}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Require the project's own policy
  gpusec.hardening.awx_job:
"""
