#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpusec_drill
short_description: (private) Make a drill's events, or clean them up
description: The action plugin fills the options in, asks the detectors that are not on the host, and always cleans up.
extends_documentation_fragment: [gpusec.hardening.common.internal]
options:
  step: {description: Which of the two., type: str, required: true, choices: [make, clean_up]}
  mark: {description: What each event's name begins with., type: str, required: true}
  seconds: {description: How long each detector is given., type: int, default: 0}
  lifetime: {description: Seconds after which the host cleans up by itself., type: int, default: 0}
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Run a drill
  gpusec.hardening.gpusec_drill:
"""

RETURN = r"""
events: {description: Each event with what saw it., returned: success, type: dict}
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.gpusec_drill.detectors import make_events
from ..module_utils._areas.gpusec_drill.events import Drill
from ..module_utils._core.enforcement import Enforcement, enforce_old

ARGUMENTS = {
    "step": {"type": "str", "required": True, "choices": ["make", "clean_up"]},
    "mark": {"type": "str", "required": True},
    "seconds": {"type": "int", "default": 0},
    "lifetime": {"type": "int", "default": 0},
}


def work(run: Enforcement, params: dict[str, Any]) -> dict[str, Any]:
    drill = Drill(run.host, params["mark"])
    if params["step"] == "make":
        return make_events(drill, params["seconds"], params["lifetime"])
    drill.clean_up()
    return {}


def main() -> None:
    enforce_old(AnsibleModule(argument_spec=ARGUMENTS), work)


if __name__ == "__main__":
    main()
