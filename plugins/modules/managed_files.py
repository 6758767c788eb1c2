#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: managed_files
short_description: Write, link or remove files from a role of your own, with no alarm from AIDE
description: Each file is replaced atomically and belongs to root. Missing folders are made.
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
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Write a file
  gpusec.hardening.managed_files:
    files:
      - path: /etc/example.conf
        content: "{{ lookup('ansible.builtin.template', 'example.conf.j2') }}"
"""

RETURN = r"""
changes:
  description: Each change that was made, or in check mode would be.
  returned: always
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.enforcement import Enforcement
from ..module_utils._core.entry import conclude
from ..module_utils._core.host import Host

FILE = {
    "path": {"type": "path", "required": True},
    "content": {"type": "str"},
    "link": {"type": "str"},
    "mode": {"type": "str", "default": "0644"},
    "wanted": {"type": "bool", "default": True},
}


def put(run: Enforcement, files: list[dict[str, Any]]) -> None:
    for file in files:
        if not file["wanted"]:
            run.remove(file["path"])
        elif file["link"]:
            run.link(file["path"], file["link"])
        else:
            run.write(file["path"], file["content"], int(file["mode"], 8))


def main() -> None:
    files = {
        "type": "list",
        "elements": "dict",
        "required": True,
        "required_one_of": [("content", "link")],
        "options": FILE,
    }
    module = AnsibleModule(argument_spec={"files": files}, supports_check_mode=True)
    run = Enforcement(Host(timeout=60), module.check_mode)
    conclude(module, run, lambda: put(run, module.params["files"]), module._diff)


if __name__ == "__main__":
    main()
