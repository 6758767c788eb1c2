"""A part of a GPU stack: packages that share one version, such as a driver or the Container Toolkit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Union

from ..._core.host import Host, Unreadable
from ..._core.packages.installed import Package, upstream_version
from ..._core.packages.offers import Offer, Order, Repository
from .evidence import Kernel, State

Named = Union[Offer, Package]
# For each of these, the text of its dependencies.
Requirements = Callable[[Sequence[Offer]], Mapping[Offer, str]]


class Member(NamedTuple):
    """Something that a host needs. Vendors and distributions name it differently, so any of `stems` will do."""

    purpose: str
    stems: tuple[str, ...]
    is_required: bool = True
    # It may have a version of its own: this one, or with "" any. None means that it has the part's.
    own_version: str | None = None


class Unsupported(Unreadable):
    """A policy that cannot be met on this host. The message gives the cause and the fix."""


def extra_members(written: Sequence[str]) -> list[Member]:
    """From `name` or `name=version`."""
    split = (each.partition("=") for each in written)
    return [Member(f"the extra package {name}", (name,), own_version=version) for name, _sign, version in split]


class Part:
    title = ""
    # The variable that names its version.
    variable = ""
    # Every name that can belong to it.
    patterns: tuple[str, ...] = ()
    # Where its vendor publishes it.
    homes: tuple[str, ...] = ()
    # Other parts' repositories that carry it too. Each is there only with its own pinned key.
    also_in: tuple[str, ...] = ()
    has_module = False
    is_precompiled = False
    # Those of the host's repositories that it needs, and that a distribution leaves switched off.
    spare_repositories: tuple[str, ...] = ()

    def __init__(self, version: str, is_from_vendor: bool, state: State) -> None:
        self.version = version
        self.is_from_vendor = is_from_vendor
        self.state = state
        self.installed = [Package(*row) for row in state["packages"]]
        self.members: list[Member] = []

    def __str__(self) -> str:
        return f"{self.title} {self.version}"

    def repositories(self) -> list[Repository]:
        """The vendor's, or a mirror's."""
        raise NotImplementedError

    def origins(self) -> list[str]:
        """The repositories that it may come from, as an offer names them."""
        return [each.name for each in self.repositories()] if self.is_from_vendor else [""]

    def version_of(self, package: Named) -> str | None:
        """The part's version that a package belongs to, as its variable takes it. None for one that is not tied to any."""
        raise NotImplementedError

    def fits(self, package: Named) -> bool:
        return self.version_of(package) == self.version

    def is_companion(self, package: Named) -> bool:
        """Whether it is locked with the set, although its version may differ."""
        return False

    def accepts(self, offer: Offer) -> bool:
        return self.fits(offer)

    def stem(self, name: str) -> str:
        """A name less whatever changes from one version to the next."""
        return name

    def rank(self, name: str) -> int:
        """Of several names with one stem, the lowest is taken."""
        return 0

    def follows(self, package: Package) -> bool:
        """Whether an installed package is replaced by its successor."""
        return True

    def may_remove(self, package: Named) -> bool:
        return self.is_tied(package) or self.is_companion(package)

    def check_host(self, host: Host) -> None:
        """Raise if it could not be installed here, or would not work."""

    def study(self, offers: Sequence[Offer]) -> None:
        """Learn from what is on offer, before anything is chosen."""

    def wanted_patterns(self) -> list[str]:
        return [*self.patterns, *(member.stems[0] for member in self.members)]

    def beyond_the_set(self, offers: Sequence[Offer], requirements: Requirements) -> Order:
        """What must come or go with it, although it does not have the part's version."""
        return Order([], [], [], [])

    def to_lock(self) -> list[Package]:
        return [each for each in self.installed if self.owns(each)]

    def prerequisites(self) -> list[str]:
        """Packages of the distribution's that it needs and does not depend on."""
        return []

    def is_module(self, version: str | None) -> bool:
        """Whether a kernel module of that version is this part's."""
        return False

    def is_built(self, kernel: Kernel) -> bool:
        return self.is_module(kernel["module"]["version"] if kernel["module"] else None)

    def is_tied(self, package: Named) -> bool:
        return self.version_of(package) is not None and not self.is_companion(package)

    def fills(self, member: Member, package: Named, stem: str | None = None) -> bool:
        if self.stem(package.name) not in map(self.stem, [stem] if stem else member.stems):
            return False
        if member.own_version is None or self.is_tied(package):
            return self.fits(package)
        return member.own_version in ("", package.version, upstream_version(package.version))

    def installed_version(self) -> str:
        """That of most of its packages."""
        versions = [self.version_of(each) or "" for each in self.installed if self.is_tied(each)]
        return max(sorted(filter(None, versions)), key=versions.count, default="")

    def owns(self, package: Named) -> bool:
        is_member = any(
            self.stem(package.name) in map(self.stem, each.stems)
            for each in self.members
            if each.own_version is not None
        )
        return self.is_tied(package) or self.is_companion(package) or is_member

    def strays(self) -> list[str]:
        """What is installed of another version, or only in part."""
        return [
            f"{each.name} {each.version}" + ("" if each.state == "installed" else f" ({each.state})")
            for each in self.installed
            if (self.is_tied(each) and not self.fits(each))
            # Another package's trigger leaves one of these states, and no harm.
            or (self.owns(each) and each.state != "installed" and not each.state.startswith("triggers"))
        ]

    def missing(self) -> list[Member]:
        return [
            member
            for member in self.members
            if member.is_required and not any(self.fills(member, each) for each in self.installed)
        ]

    def is_met(self) -> bool:
        return not self.strays() and not self.missing()
