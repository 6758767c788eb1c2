"""What DKMS needs to build a module."""

from __future__ import annotations

from collections.abc import Sequence

from ..._core.enforcement import Enforcement, Refused
from ..._core.packages.installed import Package, installed_packages
from ..._core.packages.offers import Offer, newest
from .evidence import State

PATTERNS = ("linux-headers-*", "linux-modules-extra-*", "kernel*-devel*", "dkms", "openssl")


def _for_kernel(release: str, offers: Sequence[Offer], state: State, suffix: str = "") -> Offer | None:
    if state["database"] == "dpkg":
        return newest((offer for offer in offers if offer.name == f"linux-headers-{release}"), state["database"])
    whole, _plus, variant = release.partition("+")
    wanted = ((f"kernel-{variant}-devel" if variant else "kernel-devel") + suffix, whole.rpartition(".")[0])
    return next((offer for offer in offers if offer[:2] == wanted), None)


def _for_later_kernels(images: Sequence[Package], offers: Sequence[Offer]) -> list[Offer]:
    """With the headers' metapackage beside the image's, DKMS can build for each kernel that an update brings."""
    wanted = {(each.name.replace("-image-", "-headers-"), each.version) for each in images}
    return [offer for offer in offers if offer[:2] in wanted]


def build_needs(
    run: Enforcement, vendor: str, state: State, offers: Sequence[Offer], reboot_follows: bool
) -> list[Offer]:
    host, needs = run.host, []
    releases = [kernel["release"] for kernel in state["kernels"]]
    for release in releases:
        if host.exists(f"/lib/modules/{release}/build"):
            continue
        if headers := _for_kernel(release, offers, state):
            needs.append(headers)
        elif release == releases[-1] or not reboot_follows:
            fix = (
                "Update the kernel" if release == releases[-1] else f"Boot {releases[-1]}, or use the playbook upgrade"
            )
            raise Refused(
                f"no repository has the headers of the kernel {release}, so its module cannot be built. {fix}."
            )
    # The image's metapackage has no digit where a kernel's release would start.
    present = installed_packages(host, ["linux-image-[a-z]*", *PATTERNS])
    needs += _for_later_kernels([each for each in present if each.name.startswith("linux-image-")], offers)
    # EPEL's dkms requires this, and dnf would take the newest, with a kernel to match.
    matched = _for_kernel(releases[-1], offers, state, "-matched") if state["database"] == "rpm" else None
    if matched and matched[:2] not in {each[:2] for each in present}:
        needs.append(matched)
    # On Ubuntu, amdgpu needs modules that the kernel's own package lacks.
    for name in ("openssl", *(f"linux-modules-extra-{release}" for release in releases if vendor == "amd")):
        needs += filter(None, [newest((offer for offer in offers if offer.name == name), state["database"])])
    names = {each.name for each in present if not each.name.startswith("kernel")}
    return [offer for offer in dict.fromkeys(needs) if offer.name not in names]
