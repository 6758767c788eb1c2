"""Evidence on the versions of the programs that have advisories, and on who built them."""

from __future__ import annotations

import gzip
import os
import re
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from ..._core import containerd, permissions
from ..._core.docker import toolkit, toolkit_calls
from ..._core.docker.daemon import Daemon
from ..._core.docker.toolkit_calls import Toolkit
from ..._core.gpu import nvidia
from ..._core.host import Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.packages.installed import Package, database, upstream_version
from ..._core.parallel import shared, side_by_side
from ..._core.processes import KUBELETS, is_system_account
from ..._core.text import version_key
from . import distribution, updates
from . import nvidia as nvidias_own
from .evidence import Copy, Distribution, NvidiaSoftware, Scheduler, Service, Software, System
from .inventory import DELETED, Inventory

BANNERS = {
    "runc": r"runc version v?(\S+)",
    "containerd": r"containerd \S+ v?(\S+)",
    "dockerd": r"Docker version v?([^\s,]+)",
    "nvidia-ctk": r"CLI version v?(\S+)",
    "nvidia-container-runtime": r"NVIDIA Container Runtime (?:Hook )?version v?(\S+)",
    "nvidia-container-cli": r"lib-version: v?(\S+)",
    "slurm": r"slurm(?:-wlm)? ([0-9]\S+)",
    "munged": r"munge-([0-9]\S+)",
}
SLURM_DAEMONS = ("slurmd", "slurmctld", "slurmdbd")
# NVIDIA and AMD use a distribution's package names too, so only a stable update's revision tells the builds apart.
STABLE_UPDATE = re.compile(r"deb[0-9]+u[0-9]|bpo[0-9]|ubuntu[0-9]+\.[0-9]|\+esm")
DISTRIBUTORS = re.compile(r"(?i)red hat|rocky|almalinux|centos|fedora|oracle")
# Where the GPU Operator puts its copy.
OPERATOR_TOOLKIT = "/usr/local/nvidia/toolkit/nvidia-ctk"
MAX_CHANGELOG_BYTES = 4 * 1024 * 1024


def _changelog(host: Host, package: Package) -> str:
    if database(host) == "rpm":
        return host.output(["rpm", "--query", "--changelog", f"{package.name}-{package.version}"])
    try:
        with gzip.open(host.path(f"/usr/share/doc/{package.name}/changelog.Debian.gz")) as file:
            return file.read(MAX_CHANGELOG_BYTES).decode(errors="replace")
    except (OSError, EOFError, zlib.error):
        # Small images leave the documents out. That excuses no CVE.
        return ""


class _Software:
    """Each method lists the copies of one product."""

    def __init__(self, found: Inventory) -> None:
        self.found, self.host, self.packages, self._processes = found, found.host, found.packages, found.processes

    def distribution(self, subject: str, version: str) -> Distribution | None:
        """The distribution's package of this very version, and the CVEs that its changelog names."""
        for package in self.packages(subject):
            is_theirs = subject in BANNERS or subject == "rocm" or STABLE_UPDATE.search(package.version)
            if database(self.host) == "rpm":
                is_theirs = DISTRIBUTORS.search(package.vendor)
            if is_theirs and version_key(upstream_version(package.version))[:3] == version_key(version)[:3]:
                cves = set(re.findall(r"CVE-[0-9]{4}-[0-9]{4,9}", _changelog(self.host, package)))
                return {
                    "package": f"{package.name} {package.version}",
                    "cves": sorted(cves),
                    "origin": self.found.origin(package),
                }
        return None

    def version(self, name: str, path: str) -> str:
        said = self.host.output([path, "-V" if name == "slurm" else "--version"], name)
        match = re.search(BANNERS[name], said)
        if not match:
            raise Unreadable(f"{path} --version does not give a version of {name}")
        return match[1]

    def program(self, name: str, path: str, subject: str = "") -> Copy:
        version = self.version(name, path)
        is_packaged = self.found.is_packaged(path)
        packaging = attempt(self.distribution, subject or name, version) if is_packaged else None
        return {"version": version, "distribution": packaging}

    def installed(self, name: str, subject: str = "") -> list[Copy]:
        path = self.host.which(name)
        return [self.program(name, path, subject)] if path else []

    def daemon(self, name: str) -> list[Copy]:
        """What runs, which is not what is on disk between an upgrade and a restart."""
        running = [each for each in self._processes() if each.name == name and each.is_the_hosts_own()]
        links = {self.host.link(f"/proc/{each.pid}/exe"): f"/proc/{each.pid}/exe" for each in running}
        copies: list[Copy] = []
        for target, link in links.items():
            if not target:
                raise Unreadable(f"the program of the running {name} is not visible")
            path = self.host.path(target.removesuffix(DELETED))
            if target.endswith(DELETED):
                version, replacement = self.version(name, self.host.path(link)), attempt(self.program, name, path)
                copies.append({"version": version, "distribution": None, "next": replacement})
            else:
                copies.append(self.program(name, path))
        return copies or self.installed(name)

    def _is_roots(self, path: str) -> bool:
        """Whether nobody else can have put it there. Its daemon may run under any account, and it is about to run as root."""
        above = [path[: each.end()] for each in re.finditer("/", path)]
        return all(
            (info := self.host.stat(each)) and info.st_uid == permissions.ROOT and not info.st_mode & 0o022
            for each in (*above, path)
        )

    def service(self, name: str, daemons: Sequence[str], client: str = "") -> Service:
        paths = set(filter(None, map(self.host.which, daemons)))
        for daemon in (each for each in self._processes() if each.name in daemons and each.is_outside_containers()):
            path = daemon.program()
            # Debian's is slurmd-wlm, behind a link.
            if path and os.path.realpath(self.host.path(path)) in map(os.path.realpath, paths):
                continue
            if path and os.path.basename(path).startswith(daemon.name) and self._is_roots(path):
                paths.add(self.host.path(path))
            elif is_system_account(daemon.uid()):
                raise Unreadable(
                    f"the program of the running {daemon.name} is hidden, or is not root's alone, so it was not asked"
                )
        copies = [
            self.program(name, path) for path in sorted(paths or filter(None, [client and self.host.which(client)]))
        ]
        return {"copies": copies, "outdated": self.found.outdated(daemons)}

    def _called_toolkits(self) -> list[Toolkit]:
        processes = self._processes()
        called = toolkit_calls.of_docker(Daemon(self.host, processes))
        is_node = any(each.name in KUBELETS for each in processes)
        for daemon in (each for each in processes if is_node and each.name == "containerd" and each.is_the_hosts_own()):
            offered = containerd.gpu_runtimes(self.host, daemon)
            called += [each["toolkit"] for each in (offered["runtimes"] if offered else ()) if each["toolkit"]]
        return called

    def _parts_of(self, called: Toolkit) -> dict[str, str]:
        """By path, the programs that tell the versions of a toolkit and of its library."""
        named = toolkit.values(self.host.read(called["path"]) or "", called["path"]).get("nvidia-container-cli.path")
        folder = called["program"].rpartition("/")[0]
        parts = {named or f"{folder}/nvidia-container-cli": "nvidia-container-cli"}
        if self.host.exists(f"{folder}/nvidia-ctk"):
            return {f"{folder}/nvidia-ctk": "nvidia-ctk", **parts}
        return {called["program"]: "nvidia-container-runtime", **parts}

    def toolkit(self) -> list[Copy]:
        parts = {OPERATOR_TOOLKIT: "nvidia-ctk"}
        for called in self._called_toolkits():
            parts.update(self._parts_of(called))
        paths = {self.host.which(name): name for name in ("nvidia-ctk", "nvidia-container-cli")}
        paths.update({self.host.path(path): name for path, name in parts.items() if self.host.exists(path)})
        return [self.program(name, path, "toolkit") for path, name in paths.items() if path]

    def nvidia_driver(self) -> Distribution | None:
        version = nvidia.loaded_version(self.host)
        return self.distribution("nvidia", version) if version else None

    def rocm(self) -> list[Copy]:
        """Releases can stand side by side: /opt/rocm-7.0.0 in the old layout, /opt/rocm/core-10.1 in the new."""
        roots = [f"/opt/{name}" for name in self.host.names("/opt") or () if re.fullmatch(r"rocm(-[0-9].*)?", name)]
        roots += [f"/opt/rocm/{name}" for name in self.host.names("/opt/rocm") or () if re.match(r"core-[0-9]", name)]
        versions = {
            self.host.value(f"{root}/.info/version")
            or (root.partition("-")[2] if self.host.names(f"{root}/lib") else None)
            for root in roots
        }
        copies: list[Copy] = [{"version": each, "distribution": None} for each in sorted(filter(None, versions))]
        if self.host.exists("/sys/module/amdgpu") and not copies:
            for version in {upstream_version(each.version) for each in self.packages("rocm")}:
                copies.append({"version": version, "distribution": self.distribution("rocm", version)})
        return copies


def software(host: Host, settings: dict[Any, Any]) -> Software:
    found = _Software(shared(Inventory, host, settings))
    readers: dict[str, Callable[[], Any]] = {
        "runc": lambda: found.installed("runc"),
        "containerd": lambda: found.daemon("containerd"),
        "docker": lambda: found.daemon("dockerd"),
        "nvidia_toolkit": found.toolkit,
        "nvidia_driver_distribution": found.nvidia_driver,
        "rocm": found.rocm,
    }
    runc, containerd, docker, toolkit, driver, rocm = side_by_side(readers, host.timeout + 2).values()
    return Software(
        runc=runc,
        containerd=containerd,
        docker=docker,
        nvidia_toolkit=toolkit,
        nvidia_driver_distribution=driver,
        rocm=rocm,
    )


def scheduler_software(host: Host, settings: dict[Any, Any]) -> Scheduler:
    found = _Software(shared(Inventory, host, settings))
    return {
        "slurm": attempt(found.service, "slurm", SLURM_DAEMONS, "sinfo"),
        "munge": attempt(found.service, "munged", ["munged"]),
    }


def nvidia_software(host: Host, settings: dict[Any, Any]) -> NvidiaSoftware:
    return nvidias_own.observe(shared(Inventory, host, settings))


def system_software(host: Host, settings: dict[Any, Any]) -> System:
    return distribution.observe(shared(Inventory, host, settings))


PROBES: Probes = {
    "software": software,
    "scheduler_software": scheduler_software,
    "nvidia_software": nvidia_software,
    "system_software": system_software,
    "security_updates": updates.observe,
}
