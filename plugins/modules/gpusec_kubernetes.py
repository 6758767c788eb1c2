#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpusec_kubernetes
short_description: (private) Render default-deny network policies for GPU namespaces
description: Runs on the controller, and writes files. It contacts no cluster.
extends_documentation_fragment: gpusec.hardening.private
version_added: 0.1.0
"""

EXAMPLES = r"""
# See roles/gpusec_kubernetes/tasks.
[]
"""
