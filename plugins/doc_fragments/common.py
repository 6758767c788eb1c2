# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    INTERNAL = r"""
options: {}
notes:
  - This is a part of the collection's roles and playbooks. Call those; its own options may change in any release.
"""

    GATE = r"""
options:
  disruption:
    description: See C(gpusec_disruption).
    type: str
    required: true
    choices: [never, when_idle, always]
  busy_ignore:
    description: See C(gpusec_busy_ignore).
    type: list
    elements: str
    required: true
"""

    FILES = r"""
options:
  files:
    description: The files.
    type: list
    elements: dict
    required: true
    suboptions:
      path: {description: Where it goes., type: path, required: true}
      content: {description: Its text., type: str}
      link: {description: Make it a symbolic link to this., type: str}
      mode: {description: Its mode in octal., type: str, default: "0644"}
      wanted: {description: If false it is removed., type: bool, default: true}
"""

    GUARDED = r"""
options:
  request:
    description: The policy as JSON. The action plugin fills it in.
    type: str
    required: true
"""
