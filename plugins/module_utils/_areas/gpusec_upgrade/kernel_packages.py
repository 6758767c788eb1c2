"""The newest kernel of the running one's line, and the packages that bring it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..._core import kernels
from ..._core.packages.installed import Package, compare_versions, database, installed_packages
from ..._core.packages.manager import Manager
from ..._core.packages.offers import Offer, newest

PATTERNS = ("linux-*", "kernel", "kernel-*")
# Ubuntu has linux-generic, linux-image-generic and linux-headers-generic, which move together.
METAPACKAGE = "linux(-(image|headers|tools|cloud-tools|modules-extra))?-{}"
IMAGE = re.compile(r"linux-image-(?:unsigned-)?(\d\S*?)(?:-unsigned)?")


class Choice(NamedTuple):
    release: str
    # Of its package.
    version: str
    # What is not installed yet.
    offers: list[Offer]


class Line:
    """The running kernel, and the installed packages that belong to it or lead to its successors."""

    def __init__(self, manager: Manager, running: str) -> None:
        self.manager, self.running = manager, running
        self.kind, self.present = database(manager.host), installed_packages(manager.host, PATTERNS)
        self.image = next((each for each in self.present if self.release_of(each.name, each.version) == running), None)
        own = self.image.version if self.image else ""
        self.own = [
            each for each in self.present if (running in each.name if self.kind == "dpkg" else each.version == own)
        ]
        # On Debian a metapackage ends in its flavour, and on Ubuntu a series may follow.
        ending = re.escape(kernels.flavour(running)) + r"(-[a-z0-9.-]+)?"
        self.metapackages = [each for each in self.present if re.fullmatch(METAPACKAGE.format(ending), each.name)]

    def release_of(self, name: str, version: str) -> str | None:
        """For the package that holds a kernel's image."""
        if self.kind == "dpkg":
            return found[1] if (found := IMAGE.fullmatch(name)) else None
        flavour = kernels.flavour(self.running)
        machine = self.running.removesuffix(flavour).rpartition(".")[2]
        return f"{version}.{machine}{flavour}" if name == f"kernel{flavour.replace('+', '-')}-core" else None

    def _is_later(self, release: str | None) -> bool:
        is_alike = release and kernels.flavour(release) == kernels.flavour(self.running)
        return bool(release and is_alike and kernels.order(release) > kernels.order(self.running))

    def _best(self, found: Sequence[Offer]) -> Offer | None:
        later = [each for each in found if self._is_later(self.release_of(*each[:2]))]
        return newest(later, self.kind)

    def _by_apt(self) -> list[Offer]:
        """Only what apt would choose itself, so that neither backports nor a pin is passed over."""
        manager, flavour = self.manager, kernels.flavour(self.running)
        metas = manager.candidates([each.name for each in self.metapackages])
        needs = {
            meta: re.findall(r"linux-image-\d\S*[^\s,]", text) for meta, text in manager.requirements(metas).items()
        }
        names = [name for each in needs.values() for name in each]
        if not names and self.image:
            series = ".".join(map(str, kernels.order(self.running)[:2]))
            names = [
                each.name for each in manager.offers([self.image.name.replace(self.running, f"{series}.*-{flavour}")])
            ]
        image = self._best([*manager.candidates(names), *(Offer(*each[:2]) for each in self.present)])
        if not image:
            return []
        release = self.release_of(*image[:2]) or ""
        leading = [meta for meta in metas if image.name in needs[meta]]
        with_them = [METAPACKAGE.format(re.escape(meta.name.removeprefix("linux-image-"))) for meta in leading]
        successors = manager.candidates(
            [each.name.replace(self.running, release) for each in self.own if each != self.image]
        )
        return [
            image,
            *successors,
            *(meta for meta in metas if any(re.fullmatch(each, meta.name) for each in with_them)),
        ]

    def _by_dnf(self) -> list[Offer]:
        offers = self.manager.offers(sorted({each.name for each in self.own}))
        image = self._best([*offers, *(Offer(*each[:2]) for each in self.present)])
        return [image, *(each for each in offers if each.version == image.version)] if image else []

    def successor(self) -> Choice | None:
        found = self._by_apt() if self.kind == "dpkg" else self._by_dnf()
        if not found:
            return None
        whole = {each[:2] for each in self.present if each.state == "installed"}
        offers = [each for each in dict.fromkeys(found) if each[:2] not in whole]
        return Choice(self.release_of(*found[0][:2]) or "", found[0].version, offers)

    def reaches(self, wanted: str, release: str, version: str) -> bool:
        """`wanted` is a package's version, as a finding gives it, or a release, as `uname -r` does."""
        is_a_release = re.search(r"\.(x86_64|aarch64)" if self.kind == "rpm" else r"-[a-z][a-z0-9-]*$", wanted)
        if is_a_release:
            return kernels.order(release) >= kernels.order(wanted)
        return compare_versions(version, wanted, self.kind) >= 0

    def to_undo(self) -> tuple[list[Offer], list[Package]]:
        """What to install and to remove, so that the packages are again as when this was made."""
        before = {each.name: each.version for each in self.present}
        moved = [
            each for each in installed_packages(self.manager.host, PATTERNS) if before.get(each.name) != each.version
        ]
        offers = self.manager.offers([each.name for each in moved]) if moved else []
        back = [offer for offer in offers if before.get(offer.name) == offer.version]
        return back, [each for each in moved if each.name not in {offer.name for offer in back}]
