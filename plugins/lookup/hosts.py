# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: hosts
short_description: A play's host pattern, which must match a host
description:
  - Ansible skips a play that has no hosts, and succeeds. As a play's C(hosts), this fails the run instead, and says why.
  - It is a part of the collection's playbooks, and may change in any release.
options:
  _terms: {description: The pattern., type: list, elements: raw, required: true}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Audit GPU hosts
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all')) }}"
"""

RETURN = r"""
_raw: {description: The pattern as it was given., type: list, elements: raw}
"""

from typing import Any

from ansible import context
from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..plugin_utils._ansible.host_pattern import why_no_host
from ..plugin_utils._areas.gpusec import awx_project


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Any = None, **kwargs: Any) -> list[Any]:
        is_only_reading = any(context.CLIARGS.get(option) for option in ("syntax", "listtasks", "listtags"))
        if is_only_reading or awx_project.is_in_some_slice(terms[0]):
            return terms
        if cause := why_no_host(terms[0], variables):
            raise AnsibleLookupError(f"No host was run on. {cause}")
        return terms
