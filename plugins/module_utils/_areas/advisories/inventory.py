"""What the area's probes share: the packages, the daemons, and whose builds they are."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from ..._core import system
from ..._core.host import Host
from ..._core.packages.installed import Package, database, installed_packages
from ..._core.parallel import once
from ..._core.processes import Process, is_system_account, list_processes
from ..._core.text import matches
from .evidence import Origin

# The names that distributions give their own builds. Docker's are docker-ce and containerd.io, and SchedMD's slurm-smd.
PACKAGES = {
    "runc": ("runc",),
    "containerd": ("containerd",),
    "dockerd": ("docker.io", "moby-engine", "docker"),
    "toolkit": ("nvidia-container-toolkit*", "libnvidia-container*"),
    "nvidia": ("nvidia-*dkms*", "nvidia-kernel-*", "kmod-nvidia*"),
    "rocm": ("libhsa-runtime64-1", "rocm-runtime"),
    "slurm": ("slurm-wlm-basic-plugins", "slurmd", "slurmctld", "slurmdbd", "slurm-client", "slurm"),
    "munged": ("munge",),
    "kernel": ("linux-image-*", "kernel", "kernel-core", "kernel-*-core"),
    "OpenSSH": ("openssh-server", "openssh-client", "openssh-clients"),
    "sudo": ("sudo", "sudo-ldap", "sudo-rs"),
    "glibc": ("libc6", "glibc"),
    "Podman": ("podman", "crun"),
    "cuda": ("cuda-libraries-[0-9]*", "cuda-compiler-[0-9]*", "cuda-toolkit-[0-9]*", "nvidia-cuda-toolkit"),
    "dcgm": ("datacenter-gpu-manager", "datacenter-gpu-manager-[0-9]-core"),
    "doca": ("doca-host", "doca-all", "doca-ofed", "doca-networking", "doca-roce"),
}
RPM_VENDORS = {"rhel": "red hat", "rocky": "rocky", "almalinux": "almalinux"}
# From another release, or from someone's own archive. Its number says nothing of the release's fixes.
BORROWED = re.compile(r"(?i)[~+.](bpo|ppa|local|custom|test)")
PACKAGED_FOLDERS = ("/usr/bin/", "/usr/sbin/", "/bin/", "/sbin/")
DELETED = " (deleted)"


class Inventory:
    def __init__(self, host: Host, _settings: object = None) -> None:
        self.host = host
        self.processes = once(lambda: list_processes(host))
        self.os_release = once(lambda: system.release(host))
        self._packages = once(lambda: installed_packages(host, [name for each in PACKAGES.values() for name in each]))

    def packages(self, subject: str) -> list[Package]:
        return [each for each in self._packages() if matches(each.name, PACKAGES[subject])]

    def origin(self, package: Package) -> Origin | None:
        if database(self.host) == "dpkg":
            is_borrowed = BORROWED.search(package.version)
            return None if is_borrowed else {"source": package.source, "version": package.source_version}
        vendor = RPM_VENDORS.get(self.os_release().get("ID", ""))
        # A source rpm's name lacks the epoch.
        return (
            {"source": package.source, "version": package.version}
            if vendor and vendor in package.vendor.lower()
            else None
        )

    def is_packaged(self, path: str) -> bool:
        """`path` is as `Host.which` gives it."""
        return path.startswith(tuple(map(self.host.path, PACKAGED_FOLDERS)))

    def daemons(self, names: Collection[str] = ()) -> list[Process]:
        """The host's services, or those with these names. What a user or a container runs is not among them."""
        chosen = (each for each in self.processes() if each.parent <= 1 and (not names or each.name in names))
        return [each for each in chosen if is_system_account(each.uid()) and each.is_outside_containers()]

    def outdated(self, names: Sequence[str]) -> list[str]:
        links = ((each.name, self.host.link(f"/proc/{each.pid}/exe") or "") for each in self.daemons(names))
        return sorted({name for name, target in links if target.endswith(DELETED)})
