"""NVIDIA's driver with precompiled modules. They exist for some kernels only, so the kernel is a part of the set."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core import kernels
from ..._core.host import Unreadable
from ..._core.packages.installed import Package, upstream_version
from ..._core.packages.offers import Offer, Order, newest
from ..._core.text import matches, some
from . import nvidia, prebuilt
from .evidence import State
from .part import Member, Named, Requirements, Unsupported

NEEDED_DRIVER = re.compile(r"nvidia-kernel-common\S* \(>?= ([\d.]+)")


def is_wanted(settings: Mapping[str, Any], state: State) -> bool:
    """`auto` keeps what the host has. Beside DKMS, a package for some older kernel does not count."""
    if settings["precompiled"] != "auto":
        return bool(settings["precompiled"] == "always")
    installed = [Package(*row) for row in state["packages"]]
    served = {found.kernel for each in installed if (found := prebuilt.described(each, state["machine"]))}
    has_dkms = any(nvidia.is_dkms(each) for each in installed)
    return bool(served & {"", *(each["release"] for each in state["kernels"])} if has_dkms else served)


class Driver(nvidia.Driver):
    is_precompiled = True

    def __init__(self, settings: Mapping[str, Any], state: State) -> None:
        super().__init__(settings, state)
        self.is_ubuntu = state["database"] == "dpkg"
        # NVIDIA's own repository has only the proprietary ones, and only for RHEL.
        self.is_from_vendor &= not self.is_ubuntu and self.flavour == "proprietary"
        self.next_kernel = state["kernels"][-1]["release"] if state["kernels"] else ""
        self.kernel: str = settings["kernel"]
        # Why the role may not change the kernel, and what would allow it.
        self.why_the_kernel_stays = ""
        self.members[0] = Member(f"the precompiled {self.flavour} kernel modules", ("precompiled",))

    def __str__(self) -> str:
        return super().__str__() + f" with the kernel {self.kernel}" * self.moves_kernel

    @property
    def moves_kernel(self) -> bool:
        return self.kernel not in ("", self.next_kernel)

    @property
    def kernel_packages(self) -> list[Package]:
        if "kernel_packages" not in self.state:
            raise Unreadable("this evidence was collected before the audit covered the kernel's packages")
        return [Package(*row) for row in self.state["kernel_packages"]]

    def fits(self, package: Named) -> bool:
        if not (found := self.prebuilt(package)):
            return super().fits(package)
        is_its = self.is_ubuntu or upstream_version(package.version) == self.version
        return is_its and (found.flavour, found.branch) == (self.flavour, self.branch)

    def fills(self, member: Member, package: Named, stem: str | None = None) -> bool:
        if member != self.members[0]:
            return super().fills(member, package, stem)
        return bool(self.prebuilt(package)) and self.fits(package)

    def accepts(self, offer: Offer) -> bool:
        return not nvidia.is_dkms(offer) and super().accepts(offer)

    def is_met(self) -> bool:
        has_module = all(map(self.is_built, self.state["kernels"][-1:]))
        is_overridden = self.settings["precompiled"] == "always" and any(map(nvidia.is_dkms, self.installed))
        return super().is_met() and has_module and not self.moves_kernel and not is_overridden

    def is_kernels(self, package: Named) -> bool:
        """dnf drops the oldest kernel by itself, and Ubuntu's metapackages go with one that they need."""
        is_for_one = self.is_ubuntu and re.match(r"linux-.*-\d+\.\d+\.\d+-\d+", package.name)
        return bool(is_for_one) or package.name in {each.name for each in self.kernel_locks()}

    def may_remove(self, package: Named) -> bool:
        return super().may_remove(package) or self.is_kernels(package)

    def kernel_locks(self) -> list[Package]:
        """Those through which an update would bring another kernel."""
        if not self.is_ubuntu:
            return [each for each in self.kernel_packages if prebuilt.ENTERPRISE_KERNEL.fullmatch(each.name)]
        images = [each for each in self.kernel_packages if prebuilt.UBUNTU_IMAGE.fullmatch(each.name)]
        sources = {each.source for each in images}
        return [each for each in self.kernel_packages if each in images or each.source in sources]

    def to_lock(self) -> list[Package]:
        # Ubuntu's packages for one kernel stay free, so that they go with it. Their dependencies keep the driver's version.
        lines = [each for each in self.installed if (found := self.prebuilt(each)) and found.line and self.is_ubuntu]
        return [*super().to_lock(), *lines, *self.kernel_locks()]

    def wanted_patterns(self) -> list[str]:
        return [*super().wanted_patterns(), *prebuilt.KERNEL_PATTERNS]

    def _enterprise_kernels(self, offers: Sequence[Offer]) -> dict[str, Named]:
        pages = kernels.flavour(self.next_kernel)
        cores: list[Named] = [*self.kernel_packages, *offers]
        name = f"kernel{pages.replace('+', '-')}-core"
        return {
            prebuilt.release_of(each.version, self.state["machine"], pages): each for each in cores if each.name == name
        }

    def modules_by_kernel(self, offers: Sequence[Offer], requirements: Requirements) -> dict[str, Offer]:
        """For each kernel of the host's flavour that is here or can be had, the package of this version's modules."""
        origins = self.origins()
        fitting = {
            offer: found
            for offer in offers
            if offer.repository in origins and (found := self.prebuilt(offer)) and self.fits(offer)
        }
        own = kernels.flavour(self.next_kernel)
        if self.is_ubuntu:
            alike = [offer for offer, each in fitting.items() if each.kernel and kernels.flavour(each.kernel) == own]
            needs = requirements(alike)
            alike = [offer for offer in alike if NEEDED_DRIVER.findall(needs.get(offer, ""))[:1] == [self.version]]
            best = min((self.rank(offer.name) for offer in alike), default=0)
            pairs = [(fitting[offer].kernel, offer) for offer in alike if self.rank(offer.name) == best]
        else:
            pairs = [
                (release, offer)
                for release, core in self._enterprise_kernels(offers).items()
                for offer, each in fitting.items()
                if each.kernel == release
                # Within a minor release, weak-modules links it to each kernel whose symbols it fits.
                or (not each.kernel and each.line == own and _is_of(core, prebuilt.dist_tag(offer)))
            ]
        return {
            release: best_offer
            for release in dict(pairs)
            if (best_offer := newest((offer for each, offer in pairs if each == release), self.state["database"]))
        }

    def newest_kernel(self, modules: Mapping[str, Offer]) -> str:
        """Ubuntu has one flavour in several series, such as 6.8 and the HWE kernel. A host stays in its own while that goes on."""
        series = kernels.order(self.next_kernel)[:2]
        return max(modules, key=lambda each: (kernels.order(each)[:2] == series, kernels.order(each)), default="")

    def _target(self, modules: Mapping[str, Offer]) -> str:
        best = self.newest_kernel(modules)
        target = self.kernel or (self.next_kernel if self.next_kernel in modules else best)
        if kernels.flavour(target or self.next_kernel) != kernels.flavour(self.next_kernel):
            raise Unsupported(
                f"nvidia_stack_kernel is {target}, and the boot loader starts {self.next_kernel}, which is of another "
                "flavour. Install a kernel of that flavour and make it the default first."
            )
        if target not in modules:
            others = some(sorted(modules, key=kernels.order, reverse=True)) or f"no kernel like {self.next_kernel}"
            raise Unsupported(
                f"the repositories have precompiled {self.flavour} modules of {self.version} for {others}. Change "
                "nvidia_stack_version or nvidia_stack_kernel, or set nvidia_stack_precompiled to never, for a DKMS build."
            )
        if target != self.next_kernel and self.why_the_kernel_stays:
            raise Unsupported(
                f"{self.title} {self.version} would need the kernel {target} in place of {self.next_kernel}, but "
                f"{self.why_the_kernel_stays}, or pin a driver that has modules for this kernel."
            )
        if not self.kernel and kernels.order(target) < kernels.order(self.next_kernel):
            raise Unsupported(
                f"the next boot starts {self.next_kernel}, which has no precompiled modules of {self.version}. Pin a newer "
                f"driver, or set nvidia_stack_kernel to {target} and run upgrade, which removes the kernels after that one."
            )
        return target

    def _ubuntus_order(self, target: str, module: Offer, offers: Sequence[Offer], requirements: Requirements) -> Order:
        """Through the metapackages where they lead to that kernel, so that apt can remove it once it is old."""
        metas, image = self.kernel_locks(), f"linux-image-{target}"
        names = {each.name for each in metas}
        needs = requirements(
            [offer for offer in offers if offer.name in names and offer.name.startswith("linux-image-")]
        )
        leading = [offer for offer, text in needs.items() if image in re.split(r"[\s,|]+", text)]
        sources = {each.source: offer.version for offer in leading for each in metas if each.name == offer.name}
        wanted = {(each.name, sources.get(each.source)) for each in metas}
        lines = {module.name.replace(target, offer.name.removeprefix("linux-image-")) for offer in leading}
        of_modules = [offer for offer in offers if offer.name in lines and offer.version == module.version]
        if not leading:
            successors = {image, *(each.name.replace(self.next_kernel, target) for each in self.kernel_packages)}
            wanted = {offer[:2] for offer in offers if offer.name in successors and target in offer.name}
        present = {each[:2] if leading else each.name for each in self.kernel_packages}
        more = [offer for offer in offers if offer[:2] in wanted and not {offer.name, offer[:2]} & present]
        is_here = any(each.name in (image, image.replace("image", "image-unsigned")) for each in self.kernel_packages)
        install = [*(more if leading or not is_here else ()), *(of_modules or [module])]
        return Order(install, [], [module], [])

    def _enterprise_order(self, target: str, module: Offer, offers: Sequence[Offer]) -> Order:
        known = self._enterprise_kernels(offers)
        version, present = known[target].version, {each[:2] for each in self.kernel_packages}
        before = known[self.next_kernel].version if self.next_kernel in known else ""
        names = {known[target].name, *(each.name for each in self.kernel_locks() if each.version == before)}
        more = [
            offer for offer in offers if offer.name in names and offer.version == version and offer[:2] not in present
        ]
        return Order([*more, module], [], [], [])

    def _after(self, target: str) -> list[Package]:
        """The packages of the kernels that the boot loader would prefer to this one."""
        if self.is_ubuntu:
            named = ((each, re.search(r"-(\d+\.\d+\.\d+-\d+-[a-z].*)", each.name)) for each in self.kernel_packages)
            releases = [(each, found[1]) for each, found in named if found]
        else:
            pages = {each: "+64k" * ("-64k" in each.name) for each in self.kernel_locks()}
            releases = [(each, prebuilt.release_of(each.version, self.state["machine"], pages[each])) for each in pages]
        releases += [(each, found.kernel) for each in self.installed if (found := self.prebuilt(each)) and found.kernel]
        return [
            each
            for each, release in releases
            if kernels.flavour(release) == kernels.flavour(target) and kernels.order(release) > kernels.order(target)
        ]

    def beyond_the_set(self, offers: Sequence[Offer], requirements: Requirements) -> Order:
        modules = self.modules_by_kernel(offers, requirements)
        target = self._target(modules)
        if self.is_ubuntu:
            order = self._ubuntus_order(target, modules[target], offers, requirements)
        else:
            order = self._enterprise_order(target, modules[target], offers)
        # A module that DKMS has built would be loaded in place of the signed one.
        gone = [*filter(nvidia.is_dkms, self.installed), *(self._after(target) if self.moves_kernel else ())]
        return order._replace(remove=gone)


def _is_of(kernel: Named, dist_tag: str) -> bool:
    return matches(prebuilt.dist_tag(kernel), (dist_tag, f"{dist_tag}_*"))
