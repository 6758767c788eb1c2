"""Every area that has probes."""

from __future__ import annotations

import importlib
from collections.abc import Iterator

from ._core.observe import Probes

# These wait longest for other programs.
FIRST = ("ssh_mfa", "gpu_access", "intrusion_detection", "gpusec", "advisories")


def _listed() -> None:
    """Never called. Ansible sends a host only what is imported by name, so each area has a line here."""
    # ruff: noqa: F401
    # pylint: disable=unused-import
    from ._areas.advisories import probe as advisories
    from ._areas.auditd_policy import probe as auditd_policy
    from ._areas.bmc import probe as bmc
    from ._areas.cluster_encryption import probe as cluster_encryption
    from ._areas.confidential import probe as confidential
    from ._areas.containers import probe as containers
    from ._areas.directory import probe as directory
    from ._areas.docker_hardening import probe as docker_hardening
    from ._areas.fabric import probe as fabric
    from ._areas.gpu_access import probe as gpu_access
    from ._areas.gpu_firmware import probe as gpu_firmware
    from ._areas.gpu_isolation import probe as gpu_isolation
    from ._areas.gpu_stack import probe as gpu_stack
    from ._areas.gpu_telemetry import probe as gpu_telemetry
    from ._areas.gpusec import probe as gpusec
    from ._areas.gpusec_handover import probe as gpusec_handover
    from ._areas.gpusec_incident import probe as gpusec_incident
    from ._areas.gpusec_kubernetes import probe as gpusec_kubernetes
    from ._areas.gpusec_tls import probe as gpusec_tls
    from ._areas.gpusec_upgrade import probe as gpusec_upgrade
    from ._areas.host_firewall import probe as host_firewall
    from ._areas.image_scan import probe as image_scan
    from ._areas.intrusion_detection import probe as intrusion_detection
    from ._areas.kernel_hardening import probe as kernel_hardening
    from ._areas.log_shipping import probe as log_shipping
    from ._areas.luks import probe as luks
    from ._areas.model_protection import probe as model_protection
    from ._areas.platform import probe as platform
    from ._areas.site_checks import probe as site_checks
    from ._areas.slurm_hardening import probe as slurm_hardening
    from ._areas.ssh_mfa import probe as ssh_mfa
    from ._areas.storage import probe as storage
    from ._areas.user_runtimes import probe as user_runtimes


def areas() -> Iterator[tuple[str, Probes]]:
    """Imported one at a time, so that an area's probes run while the host compiles the next."""
    for name in dict.fromkeys((*FIRST, *_listed.__code__.co_varnames)):
        yield name, importlib.import_module(f"._areas.{name}.probe", __package__).PROBES
