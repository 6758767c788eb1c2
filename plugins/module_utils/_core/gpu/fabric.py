"""NVIDIA's Fabric Manager."""

from __future__ import annotations

import os

from ..host import Host

FABRIC_UNIT = "nvidia-fabricmanager.service"


def is_fabric_manager_masked(host: Host) -> bool:
    """As on a host whose NVSwitches a service machine or a pod manages."""
    return any(host.link(f"{folder}/systemd/system/{FABRIC_UNIT}") == os.devnull for folder in ("/etc", "/run"))
