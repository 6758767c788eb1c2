"""Packages of NVIDIA's modules that come compiled and signed, and the packages of the kernels that they are for."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..._core.packages.installed import split_version, upstream_version
from ..._core.text import matches
from .part import Named

# linux-modules-nvidia-580-server-open-6.8.0-45-generic, and the metapackage that ends in -generic alone.
UBUNTU = re.compile(r"linux-modules-nvidia-(\d{3})(?:-server)?(-open)?-(?:(\d.*)|(.*))")
# kmod-64k-nvidia-open-580.105.08-6.12.0-124.20.1 is for one kernel. AlmaLinux's kmod-nvidia-open is for a minor release.
ENTERPRISE = re.compile(r"kmod(-64k)?-nvidia(-open)?(?:-\d{3}\.[\d.]+-(\d[\d.]*-[\d.]+))?")
# Whichever of these an update moves, it brings a new kernel.
ENTERPRISE_KERNEL = re.compile(r"kernel(-64k|-rt)?(-debug)?(-core|-modules.*|-devel.*|-uki-virt.*)?")
UBUNTU_IMAGE = re.compile(r"linux-image-(?!unsigned-)[a-z].*")
KERNEL_PATTERNS = ("linux-*", "kernel", "kernel-*")


class Prebuilt(NamedTuple):
    # "open" or "proprietary".
    flavour: str
    branch: int
    # The kernel's release, or "" for a package that is not for one alone.
    kernel: str
    # Of one that is not: how the name of Ubuntu's kernel metapackage ends, or Enterprise Linux's flavour.
    line: str


def release_of(version: str, machine: str, flavour: str) -> str:
    """What `uname -r` says under an Enterprise Linux kernel of that package version."""
    return f"{version}.{machine}{flavour}"


def dist_tag(package: Named) -> str:
    found = re.search(r"\.el\d+(_\d+)?", split_version(package.version)[2])
    return found[0] if found else ""


def described(package: Named, machine: str) -> Prebuilt | None:
    if found := UBUNTU.fullmatch(package.name):
        return Prebuilt("open" if found[2] else "proprietary", int(found[1]), found[3] or "", found[4] or "")
    if found := ENTERPRISE.fullmatch(package.name):
        pages, branch = "+64k" if found[1] else "", upstream_version(package.version).partition(".")[0]
        kernel = release_of(found[3] + dist_tag(package), machine, pages) if found[3] else ""
        return Prebuilt("open" if found[2] else "proprietary", int(branch) if branch.isdigit() else 0, kernel, pages)
    return None


def is_of_a_kernel(package: Named) -> bool:
    is_drivers = re.match(r"linux-(modules|objects|signatures)-nvidia-", package.name)
    return matches(package.name, KERNEL_PATTERNS) and not is_drivers
