"""What a host is to have in force, from the whole policy. The role sends it, and the checks compare with it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ....module_utils._core.access.accounts import ROLE_GROUPS
from ....module_utils._core.state.models import GB
from ..._policy import roster
from .policy import inside_networks

# Whoever is in one of these is an admin, whether or not there is a roster.
ADMIN_GROUPS = (ROLE_GROUPS["admin"], "sudo", "wheel", "admin")


def readers(policy: Mapping[str, Any]) -> list[str]:
    listed = policy["model_protection_readers"]
    has_all_users = f"%{ROLE_GROUPS['user']}" in listed
    return [*listed, *(f"%{name}" for name in roster.group_names(policy) if has_all_users)]


def watch_plan(policy: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "folders": policy["model_protection_dirs"],
        "decoy": policy["model_protection_decoy"],
        "bulk_bytes": policy["model_protection_bulk_gb"] * GB,
        "bulk_files": policy["model_protection_bulk_files"],
    }


def budget_plan(policy: Mapping[str, Any]) -> dict[str, Any] | None:
    if not policy["model_protection_budget_gb"] or policy["model_protection_remove"]:
        return None
    admins = [each["name"] for each in roster.accounts(policy) if each["role"] == "admin" or "ALL" in each["sudo"]]
    groups = [f"%{name}" for name in (*ADMIN_GROUPS, *roster.group_names(policy, "admin"))]
    interfaces = [*policy["host_firewall_trusted_interfaces"], *policy["host_firewall_container_interfaces"]]
    return {
        "bytes": policy["model_protection_budget_gb"] * GB,
        "blocks": policy["model_protection_budget_action"] == "block",
        "networks": inside_networks(policy),
        # The host finds Docker's bridges itself, since another br-* can lead outside.
        "interfaces": [name for name in dict.fromkeys(interfaces) if name != "br-*"],
        "spared": sorted({*policy["model_protection_budget_spared"], *admins, *groups}),
        "ssh_ports": policy["host_firewall_admin_ports"],
    }
