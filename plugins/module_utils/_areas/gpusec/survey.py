"""The first contact of `harden`."""

from __future__ import annotations

from ..._core import deferred
from ..._core.enforcement import Enforcement
from ..._core.host import Host

SIGNS_OF_SLURM = (
    *("/etc/slurm", "/etc/slurm-llnl", "/run/slurm", "/etc/munge", "/usr/local/etc/slurm.conf"),
    "/etc/systemd/system/multi-user.target.wants/slurmd.service",
)


def _runs_slurm(host: Host) -> bool:
    names = (host.value(f"/proc/{pid}/comm") or "" for pid in host.required_names("/proc") if pid.isdigit())
    return any(name.startswith(("slurm", "sackd")) for name in names) or "slurm" in (host.read("/etc/pam.d/sshd") or "")


def survey(run: Enforcement, settings: dict[str, str]) -> dict[str, object]:
    if "forget" in settings:
        run.record_deferred(settings["forget"])
    has_files = any(map(run.host.exists, SIGNS_OF_SLURM))
    return {"deferring": deferred.owners(run.host), "may_have_slurm": has_files or _runs_slurm(run.host)}
