# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: awx_project
short_description: Give a job of AWX the group_vars and host_vars that its project holds
description:
  - Internal. It loads them from beside the inventory that the inventory plugin of the same name has read.
  - The job's own Vault credential opens encrypted files, so nothing of them is stored in AWX.
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.2.0
"""

from typing import Any

from ansible.inventory.group import Group
from ansible.plugins.loader import vars_loader
from ansible.plugins.vars import BaseVarsPlugin

from ..plugin_utils._areas.gpusec.awx_project import LOADED


class VarsModule(BaseVarsPlugin):
    is_stateless = True

    def get_vars(self, loader: Any, path: str, entities: list[Any]) -> dict[str, Any]:
        if path not in LOADED:
            return {}
        found = vars_loader.get("ansible.builtin.host_group_vars").get_vars(loader, LOADED[path].folder, entities)
        is_for_all = any(isinstance(each, Group) and each.name == "all" for each in entities)
        return {**found, **(LOADED[path].variables if is_for_all else {})}
