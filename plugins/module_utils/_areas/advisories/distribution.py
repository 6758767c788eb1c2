"""The running kernel and the basic packages, as the distribution's security feed names them."""

from __future__ import annotations

import re

from ..._core import kernels
from ..._core.host import PROGRAM_FOLDERS, Host, Unreadable, attempt
from ..._core.packages.installed import Package, database
from ..._core.packages.sources import dnf_sources
from .evidence import Basic, Kernel, Origin, Release, System
from .inventory import Inventory

# For each, the programs that a build from source would put in the package's place.
BASICS = {"OpenSSH": ("sshd",), "sudo": ("sudo",), "glibc": (), "Podman": ("podman",)}
LIVE_PATCHES = "/sys/kernel/livepatch"
# Debian signs in a source package for each architecture, and Ubuntu in one for each kernel.
SIGNING = re.compile(r"^linux-signed(.*?)(-amd64|-arm64)?$")
OLD_LIBC = re.compile(r"(?m)/libc(\.so\.6|-[0-9.]+\.so)\S* \(deleted\)$")


def _release(found: Inventory) -> Release:
    fields = found.os_release()
    name, version = fields.get("ID"), fields.get("VERSION_ID", "")
    if not name:
        raise Unreadable("/etc/os-release does not name the distribution")
    repositories = [source.entry for source in dnf_sources(found.host)] if name == "rhel" else []
    return {
        "id": f"{name}:{version if name == 'ubuntu' else version.partition('.')[0]}",
        "is_extended": any(re.search("-(eus|e4s|aus|tus)-", each) for each in repositories),
    }


def _holds(package: Package, release: str, kind: str) -> bool:
    if kind == "dpkg":
        return re.fullmatch(f"linux-image(-unsigned)?-{re.escape(release)}(-unsigned)?", package.name) is not None
    variant = re.sub("^kernel|-core$", "", package.name).replace("-", "+", 1)
    return release == f"{package.version}.{package.architecture}{variant}"


def _packaged(found: Inventory, release: str) -> Origin | None:
    kind = database(found.host)
    package = next((each for each in found.packages("kernel") if _holds(each, release, kind)), None)
    if not package or not found.origin(package):
        return None
    # The signing package's own version differs in form from that of the kernel.
    return {"source": SIGNING.sub(r"linux\1", package.source), "version": package.version}


def _running(found: Inventory, release: str) -> Origin | None:
    """A package can be replaced under one release's name, so on Debian and Ubuntu the version is the kernel's own word."""
    origin, host = _packaged(found, release), found.host
    if not origin or database(host) == "rpm":
        return origin
    said = re.search(r" Debian (\S+) \(", host.value("/proc/sys/kernel/version") or "") or re.match(
        r"Ubuntu ([^\s-]+-[^\s-]+)-", host.value("/proc/version_signature") or ""
    )
    return {"source": origin["source"], "version": said[1]} if said else None


def _kernel(found: Inventory) -> Kernel:
    host, release = found.host, kernels.running(found.host)
    if host.is_container():
        raise Unreadable(f"this host is a container: audit the machine that runs it, whose kernel is {release}")
    if not release:
        raise Unreadable("/proc/sys/kernel/osrelease is not visible")
    patches = host.names(LIVE_PATCHES) or ()
    return {
        "running": release,
        "origin": _running(found, release),
        "live_patches": [name for name in patches if host.value(f"{LIVE_PATCHES}/{name}/enabled") != "0"],
        "installed": {each: origin for each in kernels.installed(host) if (origin := _packaged(found, each))},
        "next": attempt(kernels.next_boot, host),
    }


def _with_old_libc(found: Inventory) -> list[str]:
    def maps(host: Host, pid: int) -> str:
        return host.read(f"/proc/{pid}/maps") or ""

    return sorted({each.name for each in found.daemons() if OLD_LIBC.search(maps(found.host, each.pid))})


def _basic(found: Inventory, subject: str) -> Basic:
    host, programs = found.host, BASICS[subject]
    origins = {f"{each.name} {each.version}": found.origin(each) for each in found.packages(subject)}
    running = [each.program() for each in found.daemons(programs)] if programs else []
    on_path = [path for name in programs for folder in PROGRAM_FOLDERS if host.exists(path := f"{folder}/{name}")][:1]
    # With no package, even one in /usr/bin is someone's own build.
    unpackaged = {
        path for path in (*on_path, *running) if path and not (origins and found.is_packaged(host.path(path)))
    }
    return {
        "origins": list({tuple(each.values()): each for each in origins.values() if each}.values()),
        "foreign": [*(name for name, origin in origins.items() if not origin), *sorted(unpackaged)],
        "outdated": attempt(found.outdated, programs) if programs else attempt(_with_old_libc, found),
    }


def observe(found: Inventory) -> System:
    return {
        "release": attempt(_release, found),
        "kernel": attempt(_kernel, found),
        "basics": {subject: attempt(_basic, found, subject) for subject in BASICS},
    }
