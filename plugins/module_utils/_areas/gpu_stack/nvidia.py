"""NVIDIA's driver and Container Toolkit, as NVIDIA, Debian and Ubuntu package them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core.host import Host
from ..._core.packages.installed import Package, upstream_version
from ..._core.packages.offers import Offer, Order, Repository
from ..._core.text import matches, version_key
from . import prebuilt
from .evidence import State
from .part import Member, Named, Part, Requirements, Unsupported, extra_members

CUDA_KEY = ("3bf863cc.pub", "EB693B3035CD5710E231E123A4B469963BF863CC")
CUDA_KEYS = {
    **dict.fromkeys(("ubuntu2204", "ubuntu2404", "debian12"), CUDA_KEY),
    "ubuntu2604": ("60DF8A40.pub", "14BAFBC7562AD710CA04E69905FBB6DA60DF8A40"),
    "debian13": ("8793F200.pub", "02182E60104FCDC26EAE1B8597A5D4CB8793F200"),
    "rhel9": ("D42D0685.pub", "610C7B14E068A878070DA4E99CD0A493D42D0685"),
    "rhel10": ("CDF6BA43.pub", "327FC5D76A76DC2099AEF71F7ABC4241CDF6BA43"),
}
TOOLKIT_FINGERPRINT = "C95B321B61E88C1809C4F759DDCAE044F796ECB0"
FINGERPRINTS = (*(fingerprint for _file, fingerprint in CUDA_KEYS.values()), TOOLKIT_FINGERPRINT)
# By the machine: its name in the CUDA repository, and Debian's.
ARCHITECTURES = {"x86_64": ("x86_64", "amd64"), "aarch64": ("sbsa", "arm64")}

DRIVER_VERSION = r"[0-9]{3}\.[0-9]{1,3}(\.[0-9]{1,3})?"
BRANCH_IN_NAME = re.compile(r"-([0-9]{3})(-server)?(-[0-9]{3}\.[0-9.]+)?(?=-|$)")
MODULES = {
    "open": (
        "nvidia-dkms-open",
        "nvidia-kernel-open-dkms",
        "nvidia-open-kernel-dkms",
        "kmod-nvidia-open-dkms",
        "nvidia-kernel-open",
    ),
    "proprietary": ("nvidia-dkms", "nvidia-kernel-dkms", "kmod-nvidia-latest-dkms"),
}
# Distributions build these apart from the driver, at versions of their own.
COMPANIONS = ("nvidia-modprobe", "nvidia-persistenced", "nvidia-settings", "nvidia-xconfig", "libxnvctrl*")
# From 620 these replace packages that had the driver's version.
OWN_LINE = ("nvidia-fabricmanager-direct*", "nvidia-imex-direct*")
# The driver's too, with other versions: precompiled modules, EGL's platform libraries, and the packagers' helpers.
UNTIED_PARTS = (
    *("linux-modules-nvidia-[0-9]*", "linux-objects-nvidia-[0-9]*", "linux-signatures-nvidia-[0-9]*"),
    *("kmod-nvidia-[0-9]*", "nvidia-kernel-[0-9]*", "libnvidia-egl-*", "nvidia-driver-pinning-*"),
    *("nvidia-kernel-common", "nvidia-support", "nvidia-installer-cleanup", "glx-alternative-nvidia"),
)
TOOLKIT = (
    "nvidia-container-toolkit",
    "nvidia-container-toolkit-base",
    "libnvidia-container-tools",
    "libnvidia-container1",
)
FIRST_FIPS_TOOLKIT = (1, 18, 1)
OPEN_ONLY_BRANCH, LAST_BRANCH_FOR_OLD_GPUS = 620, 580
FIRST_TURING, FIRST_BLACKWELL, GRACE_HOPPER = 0x1E00, 0x2900, (0x2342, 0x2348)


def _architecture(state: State) -> tuple[str, str]:
    if state["machine"] not in ARCHITECTURES:
        raise Unsupported(f"NVIDIA publishes no packages for {state['machine']}.")
    return ARCHITECTURES[state["machine"]]


def is_dkms(package: Named) -> bool:
    return any(BRANCH_IN_NAME.sub("", package.name) in names for names in MODULES.values())


class Driver(Part):
    title = "NVIDIA driver"
    variable = "nvidia_stack_version"
    patterns = ("*nvidia*", "cuda-drivers*", "libcuda*", "libnv*", "libxnvctrl*", "nvlink5*", "nvlsm")
    homes = ("developer.download.nvidia.com/compute/cuda/repos/",)
    has_module = True

    def __init__(self, settings: Mapping[str, Any], state: State) -> None:
        super().__init__(settings["version"], settings["source"] == "vendor", state)
        self.settings = settings
        self.branch = int(self.version[:3] or 0)
        stems = {self.stem(each.name) for each in self.installed}
        flavours = [name for name, modules in MODULES.items() if stems & set(modules)]
        precompiled = sorted(filter(None, map(self.prebuilt, self.installed)), key=lambda each: -each.branch)
        self.installed_flavour = next(iter([*flavours, *(each.flavour for each in precompiled)]), "")
        self.flavour = self._flavour()
        self.members = [*self._core(), *self._fabric(stems), *extra_members(settings["extra_packages"])]

    def prebuilt(self, package: Named) -> prebuilt.Prebuilt | None:
        return prebuilt.described(package, self.state["machine"])

    def _flavour(self) -> str:
        if self.settings["modules"] != "auto":
            return str(self.settings["modules"])
        if any(device < FIRST_TURING for device in self.state["device_ids"]):
            return "proprietary"
        return self.installed_flavour if self.installed_flavour and self.branch < OPEN_ONLY_BRANCH else "open"

    def check_host(self, host: Host) -> None:
        devices = self.state["device_ids"]
        if any(device < FIRST_TURING for device in devices) and (
            self.flavour == "open" or self.branch > LAST_BRANCH_FOR_OLD_GPUS
        ):
            raise Unsupported(
                f"this host has a GPU older than Turing, which needs the proprietary modules of branch "
                f"{LAST_BRANCH_FOR_OLD_GPUS} or earlier. Change nvidia_stack_version or nvidia_stack_modules for it."
            )
        if self.flavour == "proprietary" and any(each >= FIRST_BLACKWELL or each in GRACE_HOPPER for each in devices):
            raise Unsupported("this host has a GPU that only the open modules drive. Set nvidia_stack_modules to open.")

    def _core(self) -> list[Member]:
        firmware = ("nvidia-firmware", "firmware-nvidia-gsp", "nvidia-kmod-common")
        return [
            Member(f"the {self.flavour} kernel modules", MODULES[self.flavour]),
            Member("the GSP firmware", firmware + ("nvidia-kernel-common",) * (self.branch < 545)),
            Member("the CUDA driver library", ("libnvidia-compute", "libcuda1", "nvidia-driver-cuda-libs")),
            # Later packages for Ubuntu have it with the library.
            Member(
                "nvidia-smi",
                ("nvidia-driver-cuda", "nvidia-smi", "nvidia-utils"),
                is_required=not self.state["platform"].startswith("ubuntu"),
            ),
            Member("the persistence daemon", ("nvidia-persistenced", "nvidia-compute-utils"), is_required=False),
        ]

    @property
    def wants_fabric(self) -> bool:
        return bool({"auto": self.state["fabric"], "always": True, "never": False}[self.settings["fabric_manager"]])

    def _fabric(self, installed: set[str]) -> list[Member]:
        members, is_split = [], self.branch >= OPEN_ONLY_BRANCH
        if self.wants_fabric and is_split:
            members += [
                Member("Fabric Manager", ("nvidia-fabricmanager-direct",), own_version=""),
                Member("Fabric Manager's driver library", ("libnvidia-fmdrv1",)),
            ]
        elif self.wants_fabric:
            members.append(Member("Fabric Manager", ("nvidia-fabricmanager",)))
        if self.wants_fabric:
            members.append(Member("the NSCQ library", ("libnvidia-nscq",), is_required=False))
        if self.wants_fabric and self.state["fabric"] == "nvlink5":
            members += [
                Member("the NVLink subnet manager", ("nvlsm",), own_version=""),
                Member("the NVSDM library", ("libnvsdm",), is_required=False),
            ]
        if installed & {"nvidia-imex", "nvidia-imex-direct"}:
            direct = Member("IMEX", ("nvidia-imex-direct",), own_version="")
            members.append(direct if is_split else Member("IMEX", ("nvidia-imex",)))
        return members

    def prerequisites(self) -> list[str]:
        return ["infiniband-diags"] if self.wants_fabric and self.state["fabric"] == "nvlink5" else []

    def repositories(self) -> list[Repository]:
        platform, settings = self.state["platform"], self.settings
        file, fingerprint = CUDA_KEYS.get(platform, ("", ""))
        if not file and not (settings["key_url"] and settings["key_fingerprints"]):
            raise Unsupported(
                f"NVIDIA's key for {platform} is not known. Set nvidia_stack_key_url and nvidia_stack_key_fingerprints."
            )
        url = f"{settings['url']}/{platform}/{_architecture(self.state)[0]}/"
        return [
            Repository(
                "cuda", url, "/", settings["key_url"] or url + file, settings["key_fingerprints"] or [fingerprint]
            )
        ]

    def version_of(self, package: Named) -> str | None:
        version = upstream_version(package.version)
        if self.branch < OPEN_ONLY_BRANCH and matches(package.name, OWN_LINE):
            return ""
        return version if matches(package.name, self.patterns) and re.fullmatch(DRIVER_VERSION, version) else None

    def fits(self, package: Named) -> bool:
        stem, named = self.stem(package.name), BRANCH_IN_NAME.search(package.name)
        is_other_flavour = stem in MODULES["proprietary"] if self.flavour == "open" else "open" in stem.split("-")
        # Ubuntu keeps the names of ended branches as empty packages at a later branch's version.
        return super().fits(package) and not is_other_flavour and (not named or int(named[1]) == self.branch)

    def accepts(self, offer: Offer) -> bool:
        return self.fits(offer) and not self.prebuilt(offer)

    def beyond_the_set(self, offers: Sequence[Offer], requirements: Requirements) -> Order:
        is_leaving = self.settings["precompiled"] == "never"
        return Order([], [each for each in self.installed if is_leaving and self.prebuilt(each)], [], [])

    def is_companion(self, package: Named) -> bool:
        return matches(package.name, COMPANIONS) or (
            self.branch >= OPEN_ONLY_BRANCH and matches(package.name, OWN_LINE)
        )

    def stem(self, name: str) -> str:
        return BRANCH_IN_NAME.sub("", name).replace("fabric-manager", "fabricmanager")

    def rank(self, name: str) -> int:
        """Ubuntu builds each branch twice. A host stays with its kind, and a new one gets that for servers."""
        tied = [each.name for each in self.installed if self.is_tied(each)]
        return int(("-server" in name) != (not tied or any("-server" in each for each in tied)))

    def follows(self, package: Package) -> bool:
        proprietary = ("cuda-drivers*", "nvidia-headless*", "nvidia-kernel-source", "nvidia-driver")
        is_leaving = self.installed_flavour == "proprietary" and self.flavour == "open"
        return not (is_leaving and matches(self.stem(package.name), proprietary))

    def may_remove(self, package: Named) -> bool:
        return super().may_remove(package) or matches(package.name, UNTIED_PARTS)

    def is_module(self, version: str | None) -> bool:
        return version == self.version


class Toolkit(Part):
    title = "NVIDIA Container Toolkit"
    variable = "nvidia_stack_toolkit_version"
    patterns = ("*nvidia-container*",)
    homes = ("nvidia.github.io/",)

    def __init__(self, settings: Mapping[str, Any], state: State) -> None:
        super().__init__(settings["toolkit_version"], settings["toolkit_source"] == "vendor", state)
        self.settings = settings
        self.members = [Member(f"the package {name}", (name,)) for name in TOOLKIT]
        # apt cannot be told which of two repositories to take one version from.
        self.also_in = ("cuda",) if state["database"] == "dpkg" else ()

    def check_host(self, host: Host) -> None:
        is_fips = self.state["database"] == "rpm" and host.value("/proc/sys/crypto/fips_enabled") == "1"
        if is_fips and version_key(self.version) < FIRST_FIPS_TOOLKIT:
            raise Unsupported(
                f"rpm refuses {self} in FIPS mode, since it has no SHA-256 digests. Pin 1.18.1 or a later one."
            )

    def repositories(self) -> list[Repository]:
        base, debian_name = self.settings["toolkit_url"], _architecture(self.state)[1]
        folder = f"deb/{debian_name}" if self.state["database"] == "dpkg" else f"rpm/{self.state['machine']}"
        key_url = self.settings["toolkit_key_url"] or f"{base}/gpgkey"
        fingerprints = self.settings["toolkit_key_fingerprints"] or [TOOLKIT_FINGERPRINT]
        return [Repository("toolkit", f"{base}/stable/{folder}/", "/", key_url, fingerprints)]

    def version_of(self, package: Named) -> str | None:
        is_tied = matches(package.name, ("nvidia-container-toolkit*", "libnvidia-container*"))
        return upstream_version(package.version) if is_tied else None
