# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: awx_project
short_description: Give a job of AWX the inventory that its project holds
description:
  - Internal. The C(ansible.cfg) of C(awx/project) enables it, with the vars plugin of the same name.
  - AWX's copy of an inventory keeps variables that were deleted from git, and can be of another commit than the job.
    So this takes only the hosts' names from that copy, which make a job's slice, and all else from the job's checkout.
  - It acts only if the extra variable C(site_inventory_path) is set, as the job templates do.
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.2.0
"""

import json
import os
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError, AnsibleParserError
from ansible.inventory.manager import InventoryManager
from ansible.plugins.inventory import BaseInventoryPlugin

from ..module_utils._core.host import Host, Unreadable
from ..plugin_utils._ansible import internals
from ..plugin_utils._areas.gpusec import awx_project


def _hosts_of_the_job(script: str) -> set[str]:
    return set(json.loads(Host(timeout=300).output([script, "--list"]))["_meta"]["hostvars"])


def _copy(source: Any, target: Any, names: set[str] | None) -> None:
    for name in source.groups:
        target.add_group(name)
    for host in source.hosts.values():
        if names is None or host.name in names:
            target.add_host(host.name)
            for key, value in host.vars.items():
                target.set_variable(host.name, key, value)
    for name, group in source.groups.items():
        target.groups[name].priority = group.priority
        for key, value in group.vars.items():
            target.groups[name].set_variable(key, value)
        for child in group.child_groups:
            target.add_child(name, child.name)
        for host in group.hosts:
            if host.name in target.hosts:
                target.groups[name].add_host(target.hosts[host.name])


class InventoryModule(BaseInventoryPlugin):
    NAME = "gpusec.hardening.awx_project"
    # Ansible offers this plugin the project's own inventory too.
    is_reading = False

    def verify_file(self, path: str) -> bool:
        return not InventoryModule.is_reading and os.access(path, os.X_OK) and os.path.isfile(path)

    def _read(self, loader: Any, source: Path) -> Any:
        InventoryModule.is_reading = True
        try:
            found = InventoryManager(loader, [str(source)])
        finally:
            InventoryModule.is_reading = False
        if not found.hosts:
            raise Unreadable("it lists no host")
        return found

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        given = internals.extra_vars(loader)
        if "site_inventory_path" not in given:
            raise AnsibleParserError("This is no job of gpusec's templates.")
        root, found = Path.cwd(), None
        source = root / given["site_inventory_path"]
        # An error would make Ansible go on to the next plugin, which would read AWX's copy.
        try:
            names = None if given.get("site_every_host") else _hosts_of_the_job(path)
            variables = {awx_project.DIGEST: awx_project.digest(root)}
            found = self._read(loader, source)
        except (AnsibleError, Unreadable, OSError, ValueError, KeyError) as error:
            variables = {awx_project.PROBLEM: f"{given['site_inventory_path']} cannot be read: {error}"}
        else:
            for key, value in awx_project.checking_host_keys(root).items():
                inventory.set_variable("all", key, value)
            _copy(found, inventory, names)
        folder = source if source.is_dir() else source.parent
        whole = found if given.get("site_is_sliced") else None
        awx_project.LOADED[os.path.dirname(path)] = awx_project.Loaded(str(folder), variables, whole)
