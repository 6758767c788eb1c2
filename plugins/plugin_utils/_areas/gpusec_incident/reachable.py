"""What the policy says must stay reachable from a contained host. The roles that it reads need not be in use."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ....module_utils._areas.gpusec_incident import endpoints
from ... import _registry
from ..._core.errors import Invalid
from .policy import PURPOSES

SSH_PORT = 22


def _services(policy: Mapping[str, Any]) -> list[tuple[str, str, int]]:
    found = [each for servers in _registry.hooks("policy", "servers").values() for each in servers(policy)]
    # In a rule's comment, "the Tang server" is Tang.
    labelled = [(re.sub("^the | server$", "", what), name.strip("[]"), int(port)) for what, name, port in found]
    return sorted(labelled, key=lambda each: each[0])


def request(policy: Mapping[str, Any], ssh_client: list[str]) -> dict[str, Any]:
    """`ssh_client` has the words of SSH_CLIENT: this connection's source, its port, and sshd's port."""
    listed = policy["gpusec_incident_admin_networks"] or policy.get("host_firewall_admin_networks") or []
    # A firewall may admit SSH from anywhere. A containment may not.
    networks = [each for each in map(endpoints.network, listed) if each and not each.endswith("/0")]
    if not networks:
        raise Invalid(
            "Only the address that Ansible has now could log in, also after a reboot. "
            "Name the admins' networks in gpusec_incident_admin_networks, and run --tags contain again."
        )
    return {
        "admins": [*networks, *filter(None, map(endpoints.network, ssh_client[:1]))],
        "ssh_port": int(ssh_client[2]) if ssh_client[2:] and ssh_client[2].isdigit() else SSH_PORT,
        "named": {purpose: policy[f"gpusec_incident_{purpose}"] for purpose in PURPOSES},
        "services": _services(policy),
    }
