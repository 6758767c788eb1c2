"""ROCm and AMD's driver, in the three layouts that AMD has published."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core.packages.installed import split_version, upstream_version
from ..._core.packages.offers import Offer, Repository
from ..._core.text import matches, version_key
from .evidence import State
from .part import Member, Named, Part, Unsupported, extra_members

RADEON_FINGERPRINT = "CA8BB4727A47B4D09B4EE8969386B48A1A693C5C"
AMD_FINGERPRINT = "D0F004A0025A1145C7807FCD0701EAC4D5E02107"
FINGERPRINTS = (RADEON_FINGERPRINT, AMD_FINGERPRINT)
HOMES = ("repo.radeon.com/", "repo.amd.com/", "stable.repo.amd.com/")
# The driver that was released with each ROCm.
DRIVERS = {
    "7.0.0": "30.10.0",
    "7.0.1": "30.10.1",
    "7.0.2": "30.10.2",
    "7.1.0": "30.20.0",
    "7.1.1": "30.20.1",
    "7.2.0": "30.30.0",
    "7.2.1": "30.30.1",
    "7.2.2": "30.30.2",
    "7.2.3": "30.30.3",
    "7.2.4": "30.30.4",
    "7.14.0": "31.40.0",
    "7.14.1": "31.40.1",
    "10.0.0": "31.50.0",
    "10.1.0": "31.60.0",
}
# A release that has no graphics libraries of its own.
GRAPHICS = {"7.2.2": "7.2.1"}
SUITES = {
    "ubuntu2204": "jammy",
    "ubuntu2404": "noble",
    "ubuntu2604": "resolute",
    "debian12": "jammy",
    "debian13": "noble",
}
FIRST_MULTI_ARCH, FIRST_CORE = (7, 14), (10,)
# The value of rocm_stack_driver_version that keeps the distribution's module.
IN_KERNEL = "kernel"
# By rocm_stack_components: the packages up to 7.2, and from 7.14.
COMPONENTS = {
    "tools": (("rocm-core", "amd-smi-lib"), ("amdrocm-amdsmi",)),
    "runtime": (("rocm-core", "amd-smi-lib", "rocm-hip-runtime"), ("amdrocm-amdsmi", "amdrocm-runtime")),
    "full": (("rocm-core", "amd-smi-lib", "rocm"), ("amdrocm-amdsmi", "amdrocm")),
}
# As Rocky, Alma, RHEL and its cloud images, and Oracle Linux name it.
CODE_READY_BUILDER = ("crb", "codeready-builder-for-rhel-*[0-9i]-rpms", "ol*_codeready_builder")
DRIVER_PACKAGES = ("amdgpu-dkms", "amdgpu-dkms-firmware", "amdgpu-dkms-headers")


def driver_release(settings: Mapping[str, Any]) -> str:
    return str(settings["driver_version"] or DRIVERS.get(settings["version"], ""))


def _folder(version: str) -> str:
    return version.removesuffix(".0")


def _check_platform(state: State) -> None:
    if state["machine"] != "x86_64" or state["platform"] not in (*SUITES, "rhel9", "rhel10"):
        raise Unsupported(
            f"no repository of AMD's is known for {state['platform']} on {state['machine']}. "
            "Give the host one, and set rocm_stack_source to distribution."
        )


def _radeon(name: str, version: str, settings: Mapping[str, Any], state: State) -> Repository:
    """One of the repositories that hold a single version: amdgpu, graphics or rocm."""
    _check_platform(state)
    platform, folder = state["platform"], _folder(version)
    if state["database"] == "dpkg":
        path = f"rocm/apt/{folder}" if name == "rocm" else f"{name}/{folder}/ubuntu"
    elif name == "rocm":
        path = f"rocm/el{platform.removeprefix('rhel')}/{folder}/main"
    else:
        path = f"{name}/{folder}/el/{_folder(state['os_version'])}/main/x86_64"
    key_url = settings["key_url"] or f"{settings['url']}/rocm/rocm.gpg.key"
    fingerprints = settings["key_fingerprints"] or [RADEON_FINGERPRINT]
    url, suite = f"{settings['url']}/{path}/", f"{SUITES.get(platform)} main"
    return Repository(name, url, suite, key_url, fingerprints, signs_index=False)


def _build(package: Named) -> str:
    return split_version(package.version)[2].partition(".")[0]


class Driver(Part):
    title = "amdgpu driver"
    variable = "rocm_stack_driver_version"
    patterns = DRIVER_PACKAGES
    homes = HOMES
    has_module = True

    def __init__(self, settings: Mapping[str, Any], state: State) -> None:
        super().__init__(driver_release(settings), settings["source"] == "vendor", state)
        self.settings = settings
        self.members = [
            Member("the kernel modules", ("amdgpu-dkms",)),
            Member("the GPU firmware", ("amdgpu-dkms-firmware",)),
        ]
        self._by_build: dict[str, str] = {}
        self.study(self.installed)

    def study(self, offers: Sequence[Named]) -> None:
        """The rpm of a 30.x module does not give the driver's version. The firmware of the same build does."""
        for each in offers:
            if each.name in DRIVER_PACKAGES and (version := self._coded_version(each)):
                self._by_build[_build(each)] = version

    def _coded_version(self, package: Named) -> str:
        code = re.search(r"\.([0-9]{2})([0-9]{2})([0-9]{2})[0-9]{2}$", upstream_version(package.version))
        return ".".join(str(int(number)) for number in code.groups()) if code else ""

    def version_of(self, package: Named) -> str | None:
        if package.name not in DRIVER_PACKAGES:
            return None
        return self._coded_version(package) or self._by_build.get(_build(package), "")

    def repositories(self) -> list[Repository]:
        return [_radeon("amdgpu", self.version, self.settings, self.state)]

    def is_module(self, version: str | None) -> bool:
        packaged = [upstream_version(each.version) for each in self.installed if each.name == "amdgpu-dkms"]
        return any(version_key(version or "")[:3] == version_key(each)[:3] for each in packaged)


class Rocm(Part):
    title = "ROCm"
    variable = "rocm_stack_version"
    patterns = (
        *("roc*", "hip*", "hsa*", "amd*", "*amdgpu*", "comgr*", "rccl*", "miopen*", "migraphx*", "mivisionx*"),
        *("rpp*", "half*", "composablekernel*", "openmp-extras*"),
    )
    homes = HOMES
    spare_repositories = CODE_READY_BUILDER

    def __init__(self, settings: Mapping[str, Any], state: State) -> None:
        super().__init__(settings["version"], settings["source"] == "vendor", state)
        self.settings = settings
        self.is_classic = version_key(self.version) < FIRST_MULTI_ARCH
        names = COMPONENTS[settings["components"]][not self.is_classic]
        self.members = [Member(f"the package {name}", (name,)) for name in names]
        self.members += extra_members(settings["extra_packages"])

    def repositories(self) -> list[Repository]:
        settings, state = self.settings, self.state
        if self.is_classic and state["platform"] == "ubuntu2604":
            raise Unsupported(f"AMD has no {self} for Ubuntu 26.04. Set rocm_stack_version to 7.14.0 or later.")
        if self.is_classic:
            graphics = GRAPHICS.get(self.version, self.version)
            return [_radeon("rocm", self.version, settings, state), _radeon("graphics", graphics, settings, state)]
        _check_platform(state)
        if version_key(self.version) < FIRST_CORE:
            base = f"{settings['multi_arch_url']}/rocm/packages-multi-arch"
            key_url = f"{base}/gpg/rocm.gpg"
        else:
            base, key_url = (
                f"{settings['core_url']}/rocm/core/packages",
                f"{settings['core_url']}/rocm/gpg/packages.gpg",
            )
        url = f"{base}/{state['platform']}/" + ("" if state["database"] == "dpkg" else "x86_64/")
        fingerprints = settings["key_fingerprints"] or [AMD_FINGERPRINT]
        return [Repository("rocm", url, "stable main", settings["key_url"] or key_url, fingerprints, signs_index=False)]

    def version_of(self, package: Named) -> str | None:
        name, version = package.name, upstream_version(package.version)
        if name.startswith("amdrocm"):
            return None if name.startswith("amdrocm-repo") else version
        # A name that ends in a whole version installs beside the others, and no update can move it.
        if not matches(name, self.patterns) or name in DRIVER_PACKAGES or re.search(r"[0-9]\.[0-9]+\.[0-9]+$", name):
            return None
        code = re.search(r"\.([5-7])0([0-9])0([0-9])$", version)
        return ".".join(code.groups()) if code else None

    def is_companion(self, package: Named) -> bool:
        """AMD's builds of the graphics libraries."""
        return "amdgpu" in package.name and self.version_of(package) is not None

    def accepts(self, offer: Offer) -> bool:
        if self.is_companion(offer):
            return self.version_of(offer) == GRAPHICS.get(self.version, self.version)
        return self.fits(offer)

    def stem(self, name: str) -> str:
        return re.sub(r"[0-9]+\.[0-9]+(?=-|$)", "", name) if name.startswith("amdrocm") else name

    def rank(self, name: str) -> int:
        return int(name == self.stem(name))
