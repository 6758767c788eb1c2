"""Every role that the playbook `undo` knows, in the order in which it goes: before what it needs, and the watchers last."""

from __future__ import annotations

from typing import Any

from ._areas.auditd_policy import undo as auditd_policy
from ._areas.cluster_encryption import undo as cluster_encryption
from ._areas.docker_hardening import undo as docker_hardening
from ._areas.gpu_access import undo as gpu_access
from ._areas.gpu_isolation import undo as gpu_isolation
from ._areas.gpu_stack import undo as gpu_stack
from ._areas.gpu_telemetry import undo as gpu_telemetry
from ._areas.gpusec_tls import undo as gpusec_tls
from ._areas.host_firewall import undo as host_firewall
from ._areas.image_scan import enforce as image_scan
from ._areas.image_scan import state as images
from ._areas.intrusion_detection import undo as intrusion_detection
from ._areas.kernel_hardening import undo as kernel_hardening
from ._areas.log_shipping import enforce as log_shipping
from ._areas.log_shipping import state as logs
from ._areas.model_protection import enforce as model_protection
from ._areas.slurm_hardening import undo as slurm_hardening
from ._areas.ssh_mfa import undo as ssh_mfa
from ._core.enforcement import Enforcement
from ._core.state import firmware, models
from ._core.undo import stages
from ._core.undo.undoing import Role

ROLES = {
    "model_protection": Role((models.SETTINGS, models.STATE), lambda undo: model_protection.remove(undo.run)),
    "kernel_hardening": kernel_hardening.ROLE,
    "gpu_isolation": gpu_isolation.ROLE,
    "image_scan": Role(
        (images.SETTINGS, images.PROGRAMS, image_scan.PROGRAM), lambda undo: image_scan.remove(undo.run)
    ),
    "luks": Role(["/etc/gpusec/luks/*"], never="no volume is decrypted, and each keeps what opens it at boot"),
    "gpu_firmware": Role([firmware.PATH], never="firmware goes back only by a flash of the earlier bundle"),
    "rocm_stack": gpu_stack.ROCM,
    "nvidia_stack": gpu_stack.NVIDIA,
    "cluster_encryption": cluster_encryption.ROLE,
    "host_firewall": host_firewall.ROLE,
    "slurm_hardening": slurm_hardening.ROLE,
    "ssh_mfa": ssh_mfa.ROLE,
    "gpu_access": gpu_access.ROLE,
    "docker_hardening": docker_hardening.ROLE,
    "gpu_telemetry": gpu_telemetry.ROLE,
    "intrusion_detection": intrusion_detection.ROLE,
    "auditd_policy": auditd_policy.ROLE,
    "log_shipping": Role(
        (logs.FOLDER, logs.RECORD), lambda undo: log_shipping.remove(undo.run), needs={"gpusec_tls": [logs.FOLDER]}
    ),
    "gpusec_tls": gpusec_tls.ROLE,
}


def take(run: Enforcement, request: dict[str, Any]) -> dict[str, Any]:
    said = stages.take(run, ROLES, request)
    return (
        {**said, "peers": cluster_encryption.peers(run.host)} if "cluster_encryption" in said.get("due", ()) else said
    )
