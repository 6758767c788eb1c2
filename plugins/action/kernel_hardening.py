"""Send the host the role's settings."""

from __future__ import annotations

from ..plugin_utils._ansible.role import RoleAction


class ActionModule(RoleAction):
    ROLE = "kernel_hardening"
