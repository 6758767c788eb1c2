"""Load the audit rules and bound the logs."""

from __future__ import annotations

from ..plugin_utils._ansible.role import RoleAction


class ActionModule(RoleAction):
    ROLE = "auditd_policy"
